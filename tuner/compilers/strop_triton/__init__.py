"""The Python side of `--compiler triton`. tuner/compilers/triton_process.c embeds and runs it."""
