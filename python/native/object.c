// The sections are copied into one mapping, followed by a stub for each symbol. A stub holds the
// symbol's address and a jump to it, so it serves as the entry of both the GOT and the PLT.
#include "python/native/object.h"

#include "compiler/cpu/runtime.h"
#include "compiler/ir/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    uint64_t address;
    uint8_t jump[8];
} Stub;

typedef struct {
    const char *file;
    const Elf64_Shdr *sections, *symbol_table;
    int section_count;
    size_t *offsets; // of each section in the mapping
    char *memory;
    Stub *stubs;
} Linker;

static size_t round_up(size_t bytes, size_t alignment) {
    return alignment ? (bytes + alignment - 1) / alignment * alignment : bytes;
}

static uint64_t find_outside(const char *name) {
    int count = 0;
    const RuntimeFunction *runtime = cpu_runtime_functions(&count);
    for (int i = 0; i < count; i++)
        if (strcmp(runtime[i].name, name) == 0)
            return (uintptr_t)runtime[i].address;
    const IrLibraryFunction *function = ir_library_find(name);
    return function ? (uintptr_t)function->host : (uintptr_t)dlsym(RTLD_DEFAULT, name);
}

static bool map_sections(Linker *linker, HostObject *object, Error *error) {
    size_t bytes = 0;
    for (int i = 0; i < linker->section_count; i++) {
        const Elf64_Shdr *section = &linker->sections[i];
        if (section->sh_type == SHT_SYMTAB)
            linker->symbol_table = section;
        linker->offsets[i] = bytes = round_up(bytes, section->sh_addralign);
        bytes += section->sh_flags & SHF_ALLOC ? section->sh_size : 0;
    }
    if (!linker->symbol_table) {
        fail(error, ERROR_INPUT, "the object has no symbols");
        return false;
    }
    bytes = round_up(bytes, sizeof(Stub));
    object->bytes = bytes + linker->symbol_table->sh_size / sizeof(Elf64_Sym) * sizeof(Stub);
    char *memory =
        mmap(NULL, object->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        fail(error, ERROR_SYSTEM, "cannot map the kernel: %s", strerror(errno));
        return false;
    }
    linker->memory = object->memory = memory;
    linker->stubs = (Stub *)(memory + bytes);
    for (int i = 0; i < linker->section_count; i++) {
        const Elf64_Shdr *section = &linker->sections[i];
        if (section->sh_flags & SHF_ALLOC && section->sh_type != SHT_NOBITS)
            memcpy(memory + linker->offsets[i], linker->file + section->sh_offset,
                   section->sh_size);
    }
    return true;
}

static bool resolve_symbols(const Linker *linker, const char *entry, HostObject *object,
                            Error *error) {
    const Elf64_Shdr *table = linker->symbol_table;
    const Elf64_Sym *symbols = (const Elf64_Sym *)(linker->file + table->sh_offset);
    const char *names = linker->file + linker->sections[table->sh_link].sh_offset;
    for (size_t i = 1; i < table->sh_size / sizeof *symbols; i++) {
        const char *name = names + symbols[i].st_name;
        int section = symbols[i].st_shndx;
        if (section >= linker->section_count)
            continue;
        uint64_t address =
            section == SHN_UNDEF
                ? find_outside(name)
                : (uintptr_t)linker->memory + linker->offsets[section] + symbols[i].st_value;
        if (!address)
            return fail(error, ERROR_MISSING, "the kernel calls %s, which was not found", name);
        linker->stubs[i] = (Stub){address, {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff}}; // jmp *-14(%rip)
        if (strcmp(name, entry) == 0)
            memcpy((void *)&object->entry, &address, sizeof address);
    }
    return object->entry || fail(error, ERROR_INPUT, "the object lacks %s", entry);
}

static bool relocate(const Linker *linker, char *place, const Elf64_Rela *relocation,
                     Error *error) {
    const Stub *stub = &linker->stubs[ELF64_R_SYM(relocation->r_info)];
    uint64_t target = stub->address;
    unsigned kind = ELF64_R_TYPE(relocation->r_info);
    if (kind == R_X86_64_64) {
        target += (uint64_t)relocation->r_addend;
        memcpy(place, &target, sizeof target);
        return true;
    }
    if (kind == R_X86_64_PLT32)
        target = (uintptr_t)stub->jump;
    else if (kind == R_X86_64_GOTPCREL || kind == R_X86_64_GOTPCRELX ||
             kind == R_X86_64_REX_GOTPCRELX)
        target = (uintptr_t)&stub->address;
    else if (kind != R_X86_64_PC32)
        return fail(error, ERROR_INTERNAL, "the object has a relocation of type %u", kind);
    int64_t distance = (int64_t)(target - (uintptr_t)place) + relocation->r_addend;
    int32_t narrow = (int32_t)distance;
    memcpy(place, &narrow, sizeof narrow);
    return narrow == distance || fail(error, ERROR_INTERNAL, "a symbol is out of the code's reach");
}

static bool relocate_all(const Linker *linker, Error *error) {
    for (int i = 0; i < linker->section_count; i++) {
        const Elf64_Shdr *section = &linker->sections[i];
        if (section->sh_type != SHT_RELA ||
            !(linker->sections[section->sh_info].sh_flags & SHF_ALLOC))
            continue;
        const Elf64_Rela *relocations = (const Elf64_Rela *)(linker->file + section->sh_offset);
        char *start = linker->memory + linker->offsets[section->sh_info];
        for (size_t k = 0; k < section->sh_size / sizeof *relocations; k++)
            TRY(relocate(linker, start + relocations[k].r_offset, &relocations[k], error));
    }
    return true;
}

bool object_load(const KernelImage *image, HostObject *object, Error *error) {
    const Elf64_Ehdr *header = image->binary;
    *object = (HostObject){0};
    if (image->binary_kind != BINARY_HOST_OBJECT || header->e_machine != EM_X86_64)
        return fail(error, ERROR_INPUT, "the kernel was not built for an x86-64 processor");
    Arena arena = {0};
    Linker linker = {.file = image->binary,
                     .section_count = header->e_shnum,
                     .offsets = ARENA_ARRAY(&arena, size_t, header->e_shnum)};
    linker.sections = (const Elf64_Shdr *)(linker.file + header->e_shoff);
    bool ok = map_sections(&linker, object, error) &&
              resolve_symbols(&linker, image->entry, object, error) && relocate_all(&linker, error);
    arena_release(&arena);
    return ok &&
           (mprotect(object->memory, object->bytes, PROT_READ | PROT_EXEC) == 0 ||
            fail(error, ERROR_SYSTEM, "cannot make the kernel runnable: %s", strerror(errno)));
}

void object_unload(HostObject *object) {
    if (object->memory)
        munmap(object->memory, object->bytes);
    *object = (HostObject){0};
}
