"""Records a program's Triton launches as specs. `strop capture` loads this into the program."""
