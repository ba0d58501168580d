#include "image/mercury.h"

static bool is_mercury(const struct cubin_section *section)
{
    return section_name_starts(section, ".nv.merc.") || section_name_starts(section, ".nv.capmerc.");
}

/* Compilers put these sections last. Any that is not becomes an empty entry, since the others must keep their numbers.
 */
void mercury_remove(struct elf_output *output)
{
    const struct cubin_elf *input = output->input;
    for (size_t i = input->section_count; --i > 0;) {
        if (!is_mercury(&input->sections[i]))
            continue;
        output->sections[i] = (struct output_section){.owned = output->sections[i].owned};
        if (i + 1 == output->section_count)
            output->section_count = i;
    }
    if (input->header.e_ident[EI_ABIVERSION] >= 8 && input->header.e_flags & EF_CUDA_MERCURY)
        output->header.e_flags = (output->header.e_flags & ~(uint32_t)EF_CUDA_MERCURY) | EF_CUDA_MACHINE_CODE;
}
