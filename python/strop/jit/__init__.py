"""`@strop.autotune`: tunes in the `strop` command, and launches the winners in this process."""
