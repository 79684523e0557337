"""The launches of each library, by name, in its `LAUNCHES`."""
