// Text files compiled into the program.
#pragma once

// Defines `const char name[]` as the contents of the file at `path`, from the project's root,
// followed by a NUL. The compiler does not report the dependency, so name it in the Makefile.
#define EMBED_TEXT(name, path)                                                  \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n" \
            ".popsection");                                                     \
    extern const char name[] __attribute__((visibility("hidden")))
