#include "../image/support.h"

#include "symbols/demangle.h"

static void assert_name(const char *symbol, enum demangle_style style, bool fortran, const char *expected)
{
    AUTO_FREE char *name = demangle(symbol, style, fortran);
    assert_string_equal(name, expected);
}

TEST(cxx_names_come_in_three_styles)
{
    static const char *const cases[][3] = {
        {"_Z5scalePfi", "scale(float*, int)", "scale"},
        {"_ZN2ns5scaleIfEEvPT_i", "void ns::scale<float>(float*, int)", "ns::scale<float>"},
        {"_Z1fISt4pairIiiEEjT_", "unsigned int f<std::pair<int, int> >(std::pair<int, int>)",
         "f<std::pair<int, int> >"},
        {"_ZN12_GLOBAL__N_11kEPFviE", "(anonymous namespace)::k(void (*)(int))", "(anonymous namespace)::k"},
        {"_ZNK1SclEi", "S::operator()(int) const", "S::operator()"},
        {"_ZNK1ScvPKcEv", "S::operator char const*() const", "S::operator char const*"},
        {"_ZZNK1S1fEvENKUliE_clEi", "S::f() const::{lambda(int)#1}::operator()(int) const",
         "S::f() const::{lambda(int)#1}::operator()"},
        {"_ZZ1kPiE4tile", "k(int*)::tile", "k(int*)::tile"},
        {"_ZN39_INTERNAL_cfdaabe7_9_global_cu_7092885810atomicExchEPii", "atomicExch(int*, int)", "atomicExch"},
        {"_Z3midPKii$2", "mid(int const*, int)", "mid"},
        {"callee$13", "callee", "callee"},
        {"main$_omp_fn$0", "main$_omp_fn$0", "main$_omp_fn$0"},
        {"_Z1fv.cold", "f() [clone .cold]", "f"},
        {"_Z3runPf$_omp_fn$2", "run(float*) [region 2]", "run"},
        {"__nv_static_19__b82f2b98_4_g_cu_g2__Z1fi", "f(int)", "f"},
        {"__nv_static_99_short", "__nv_static_99_short", "__nv_static_99_short"},
        {"_Z99", "_Z99", "_Z99"},
        {"i", "i", "i"},
        {"", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_name(cases[i][0], DEMANGLE_FULL, false, cases[i][1]);
        assert_name(cases[i][0], DEMANGLE_SIMPLE, false, cases[i][2]);
        assert_name(cases[i][0], DEMANGLE_NONE, false, cases[i][0]);
        assert_false(symbol_is_fortran(cases[i][0]));
    }
}

TEST(fortran_module_procedures_are_recognised)
{
    static const char *const symbols[] = {"__heat_flow_MOD_step", "__heat_flow_MOD_step$_omp_fn$0",
                                          "__heat_flow_MOD_step._omp_fn.1", "_QMheat_flowPstep", "heat_flow_mp_step_"};
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        assert_name(symbols[i], DEMANGLE_SIMPLE, false, "heat_flow::step");
        assert_true(symbol_is_fortran(symbols[i]));
    }
    assert_name(symbols[1], DEMANGLE_FULL, false, "heat_flow::step [region 0]");
    assert_true(symbol_is_fortran("MAIN__$_omp_fn$0"));
    assert_false(symbol_is_fortran("main$_omp_fn$0"));
}

TEST(names_that_could_be_c_need_the_language)
{
    assert_name("solver_mod_step_", DEMANGLE_FULL, false, "solver_mod_step_");
    assert_name("solver_mod_step_", DEMANGLE_FULL, true, "solver_mod::step");
    assert_name("solver_m_step_42_gpu", DEMANGLE_FULL, true, "solver_m::step_42_gpu");
    assert_name("compute_flux_", DEMANGLE_FULL, true, "compute_flux");
    assert_name("malloc", DEMANGLE_FULL, true, "malloc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cxx_names_come_in_three_styles),
        cmocka_unit_test(fortran_module_procedures_are_recognised),
        cmocka_unit_test(names_that_could_be_c_need_the_language),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
