/* NVIDIA's additions to ELF. */
#pragma once

#include <elf.h>
#include <stdbool.h>

enum {
    SHT_CUDA_INFO = 0x70000000,
    SHT_CUDA_GLOBAL = 0x70000007,
    SHT_CUDA_LOCAL = 0x70000009,
    SHT_CUDA_SHARED = 0x7000000a,
    SHT_CUDA_RESERVED_SHARED = 0x70000015,
    STT_CUDA_OBJECT = 13, /* a variable in relocatable code */
    STO_CUDA_MANAGED = 0x04,
    STO_CUDA_ENTRY = 0x10,
    R_CUDA_32 = 1,
    R_CUDA_64 = 2,
    R_CUDA_G64 = 4,
    R_CUDA_ABS32_LO_32 = 56,
    R_CUDA_ABS32_HI_32 = 57,
    EF_CUDA_MERCURY = 0x02, /* in ABI 8: which of the two kinds of cubin it is */
    EF_CUDA_MACHINE_CODE = 0x04,
    CUBIN_TEXT_SYMBOL_BITS = 24, /* of a text section's sh_info; above them is the register count, before sm_90 */
    CUBIN_TEXT_SYMBOL_MASK = (1 << CUBIN_TEXT_SYMBOL_BITS) - 1,
};

static inline bool section_type_takes_room(Elf64_Word type)
{
    return type != SHT_NULL && type != SHT_NOBITS && type != SHT_CUDA_GLOBAL && type != SHT_CUDA_LOCAL &&
           type != SHT_CUDA_SHARED && type != SHT_CUDA_RESERVED_SHARED;
}

static inline unsigned cubin_header_sm_shift(const Elf64_Ehdr *header)
{
    return header->e_ident[EI_ABIVERSION] < 8 ? 0 : 8;
}

static inline unsigned cubin_header_sm(const Elf64_Ehdr *header)
{
    return header->e_flags >> cubin_header_sm_shift(header) & 0xff;
}
