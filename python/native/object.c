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

#ifdef __aarch64__
enum { OWN_MACHINE = EM_AARCH64 };
#define JUMP_TO_ADDRESS {0xd0, 0xff, 0xff, 0x58, 0x00, 0x02, 0x1f, 0xd6} // ldr x16, .-8; br x16
#else
enum { OWN_MACHINE = EM_X86_64 };
#define JUMP_TO_ADDRESS {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff} // jmp *-14(%rip)
#endif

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
        linker->stubs[i] = (Stub){address, JUMP_TO_ADDRESS};
        if (strcmp(name, entry) == 0)
            memcpy((void *)&object->entry, &address, sizeof address);
    }
    return object->entry || fail(error, ERROR_INPUT, "the object lacks %s", entry);
}

// Puts `value` into the bits of a 32-bit word from `shift` on.
static void patch(char *place, int64_t value, int shift, int bits) {
    uint32_t word, mask = (uint32_t)(((1ULL << bits) - 1) << shift);
    memcpy(&word, place, sizeof word);
    word = (word & ~mask) | ((uint32_t)value << shift & mask);
    memcpy(place, &word, sizeof word);
}

static bool patch_distance(char *place, int64_t distance, int shift, int bits, Error *error) {
    patch(place, distance, shift, bits);
    return distance >> (bits - 1) == distance >> 63 ||
           fail(error, ERROR_INTERNAL, "a symbol is out of the code's reach");
}

// Each machine numbers its kinds of relocation apart from the other's.
static bool relocate(const Linker *linker, char *place, const Elf64_Rela *relocation,
                     Error *error) {
    const Stub *stub = &linker->stubs[ELF64_R_SYM(relocation->r_info)];
    int64_t here = (intptr_t)place, addend = relocation->r_addend;
    int64_t target = (int64_t)stub->address + addend, jump = (intptr_t)stub->jump + addend;
    int64_t entry = (intptr_t)&stub->address + addend;
    unsigned kind = ELF64_R_TYPE(relocation->r_info);
    switch (kind) {
    case R_X86_64_64:
    case R_AARCH64_ABS64:
        memcpy(place, &target, sizeof target);
        return true;
    case R_X86_64_PC32:
    case R_AARCH64_PREL32:
        return patch_distance(place, target - here, 0, 32, error);
    case R_X86_64_PLT32:
        return patch_distance(place, jump - here, 0, 32, error);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
        return patch_distance(place, entry - here, 0, 32, error);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return patch_distance(place, (jump - here) / 4, 0, 26, error);
    case R_AARCH64_ADR_PREL_PG_HI21:
    case R_AARCH64_ADR_GOT_PAGE: {
        int64_t pages = ((kind == R_AARCH64_ADR_GOT_PAGE ? entry : target) >> 12) - (here >> 12);
        patch(place, pages, 29, 2);
        return patch_distance(place, pages >> 2, 5, 19, error);
    }
    default:
        break;
    }
    // The offset within a page, in units of what the instruction moves.
    static const struct {
        unsigned kind;
        int unit;
    } offsets[] = {{R_AARCH64_ADD_ABS_LO12_NC, 1},    {R_AARCH64_LDST8_ABS_LO12_NC, 1},
                   {R_AARCH64_LDST16_ABS_LO12_NC, 2}, {R_AARCH64_LDST32_ABS_LO12_NC, 4},
                   {R_AARCH64_LDST64_ABS_LO12_NC, 8}, {R_AARCH64_LDST128_ABS_LO12_NC, 16},
                   {R_AARCH64_LD64_GOT_LO12_NC, 8}};
    for (int i = 0; i < COUNT_OF(offsets); i++) {
        if (offsets[i].kind != kind)
            continue;
        int64_t offset = (kind == R_AARCH64_LD64_GOT_LO12_NC ? entry : target) & 0xfff;
        patch(place, offset / offsets[i].unit, 10, 12);
        return true;
    }
    return fail(error, ERROR_INTERNAL, "the object has a relocation of type %u", kind);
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
    if (image->binary_kind != BINARY_HOST_OBJECT || header->e_machine != OWN_MACHINE)
        return fail(error, ERROR_INPUT, "the kernel was not built for this kind of processor");
    Arena arena = {0};
    Linker linker = {.file = image->binary,
                     .section_count = header->e_shnum,
                     .offsets = ARENA_ARRAY(&arena, size_t, header->e_shnum)};
    linker.sections = (const Elf64_Shdr *)(linker.file + header->e_shoff);
    bool ok = map_sections(&linker, object, error) &&
              resolve_symbols(&linker, image->entry, object, error) && relocate_all(&linker, error);
    arena_release(&arena);
    if (ok)
        __builtin___clear_cache(object->memory, object->memory + object->bytes);
    return ok &&
           (mprotect(object->memory, object->bytes, PROT_READ | PROT_EXEC) == 0 ||
            fail(error, ERROR_SYSTEM, "cannot make the kernel runnable: %s", strerror(errno)));
}

void object_unload(HostObject *object) {
    if (object->memory)
        munmap(object->memory, object->bytes);
    *object = (HostObject){0};
}
