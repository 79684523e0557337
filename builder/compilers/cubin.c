#include "builder/compilers/cubin.h"

#include <elf.h>
#include <string.h>

// A record of the section .nv.info. Only a sized one has contents after its `size`.
typedef struct {
    uint8_t format, attribute;
    uint16_t size;
    uint32_t symbol, value;
} Record;

enum { RECORD_HEAD = 4, FORMAT_SIZED = 4, ATTRIBUTE_FRAME = 0x11, ATTRIBUTE_REGISTERS = 0x2f };

static bool read_at(const KernelImage *image, uint64_t offset, void *into, size_t bytes) {
    TRY(offset <= image->binary_bytes && bytes <= image->binary_bytes - offset);
    memcpy(into, (const char *)image->binary + offset, bytes);
    return true;
}

static bool read_section(const KernelImage *image, const Elf64_Ehdr *header, uint32_t index,
                         Elf64_Shdr *section) {
    return index < header->e_shnum &&
           read_at(image, header->e_shoff + (uint64_t)index * sizeof *section, section,
                   sizeof *section);
}

static const char *name_at(const KernelImage *image, const Elf64_Ehdr *header, uint32_t table,
                           uint32_t offset) {
    Elf64_Shdr strings;
    if (!read_section(image, header, table, &strings) ||
        strings.sh_offset + offset >= image->binary_bytes)
        return "";
    size_t start = strings.sh_offset + offset;
    const char *name = (const char *)image->binary + start;
    return memchr(name, 0, image->binary_bytes - start) ? name : "";
}

static void read_records(KernelImage *image, const Elf64_Ehdr *header, const Elf64_Shdr *info) {
    Elf64_Shdr symbols;
    Record record;
    if (!read_section(image, header, info->sh_link, &symbols))
        return;
    for (uint64_t at = 0; at + sizeof record <= info->sh_size &&
                          read_at(image, info->sh_offset + at, &record, sizeof record);
         at += RECORD_HEAD + (record.format == FORMAT_SIZED ? record.size : 0)) {
        Elf64_Sym symbol;
        int *field = record.attribute == ATTRIBUTE_REGISTERS ? &image->registers
                     : record.attribute == ATTRIBUTE_FRAME   ? &image->spill_bytes
                                                             : NULL;
        if (field &&
            read_at(image, symbols.sh_offset + record.symbol * sizeof symbol, &symbol,
                    sizeof symbol) &&
            !strcmp(name_at(image, header, symbols.sh_link, symbol.st_name), image->entry))
            *field = (int)(record.value & INT32_MAX);
    }
}

void cubin_read_resources(KernelImage *image) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (image->binary_kind != BINARY_CUBIN || !read_at(image, 0, &header, sizeof header))
        return;
    for (uint32_t i = 0; read_section(image, &header, i, &section); i++)
        if (!strcmp(name_at(image, &header, header.e_shstrndx, section.sh_name), ".nv.info"))
            read_records(image, &header, &section);
}

Hash cubin_hash_code(Hash hash, const KernelImage *image) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!image->passed_count || image->binary_kind != BINARY_CUBIN ||
        !read_at(image, 0, &header, sizeof header))
        return hash_bytes(hash, image->binary, image->binary_bytes);
    for (uint32_t i = 0; read_section(image, &header, i, &section); i++) {
        const char *name = name_at(image, &header, header.e_shstrndx, section.sh_name);
        bool runs = !strncmp(name, ".text", 5) || !strncmp(name, ".nv.constant", 12) ||
                    !strncmp(name, ".nv.global.init", 15);
        if (runs && section.sh_offset <= image->binary_bytes &&
            section.sh_size <= image->binary_bytes - section.sh_offset)
            hash =
                hash_bytes(hash, (const char *)image->binary + section.sh_offset, section.sh_size);
    }
    return hash;
}

const char *cubin_binary_hash(Arena *arena, const KernelImage *image) {
    Hash hash = {0};
    for (int i = 0; i <= image->later_count; i++)
        hash = cubin_hash_code(hash, image_step(image, i));
    return arena_format(arena, "%016llx", (unsigned long long)hash.low);
}
