"""The Python side of `--compiler triton`. builder/compilers/triton_process.c embeds and runs it."""
