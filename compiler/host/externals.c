// The names of Triton's language, in any release. Libraries probe for them to pick a code path, so
// one that their release lacks must be missing here too, and one that it has must exist even if
// strop refuses it.
#include "compiler/host/runtime.h"

#include "base/suggest.h"

#define LANGUAGE "triton.language"
#define FP8E4B15 LANGUAGE ".float8e4b15"

static const char LANGUAGE_NAMES[] =
    "PropagateNan abs add advance arange argmax argmin associative_scan assume atomic_add "
    "atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor bitonic_merge "
    "block_type broadcast broadcast_to cast cat cdiv ceil clamp condition const constexpr "
    "constexpr_type core cos cumprod cumsum debug_barrier device_assert device_print div_rn dot "
    "dot_scaled dtype erf exp exp2 expand_dims extra fdiv flip float8e4b15 float8e4b8 "
    "float8e5b16 floor fma full gather histogram inline_asm_elementwise interleave join load "
    "load_tensor_descriptor log log2 make_block_ptr make_tensor_descriptor map_elementwise math "
    "max max_constancy max_contiguous maximum min minimum mul multiple_of num_programs "
    "pair_uniform_to_normal permute philox philox_impl pointer_type program_id rand rand4x "
    "randint randint4x randn randn4x random range ravel reduce reduce_or reshape rsqrt sigmoid "
    "sin slice softmax sort split sqrt sqrt_rn standard static_assert static_print static_range "
    "store store_tensor_descriptor str_to_ty sub sum swizzle2d tensor tensor_descriptor "
    "tensor_descriptor_type topk trans tuple tuple_type uint_to_uniform_float umulhi view void "
    "where xor_sum zeros zeros_like "
    "aggregate_replace atomic_load atomic_poll atomic_store expect_zero squeeze to_tensor "
    "unsqueeze";

// Those that only its submodules have.
static const char INNER_NAMES[] =
    "_elementwise_max _elementwise_min _get_int_dtype _is_power_of_two _log2 _prod_combine "
    "_sum_combine _unwrap_if_constexpr builtin extern extern_elementwise get_int_dtype "
    "tensor_descriptor_base _aggregate _or_combine _xor_combine item must_use_result base_value "
    "builtin_max builtin_min _promote_bfloat16_to_float32";

static const char MATH_NAMES[] =
    "abs ceil cos div_rn erf exp exp2 fdiv floor fma log log2 rsqrt sin sqrt sqrt_rn umulhi";

static const char LIBDEVICE_NAMES[] =
    "abs acos acosh add_rd add_rn add_ru add_rz asin asinh atan atan2 atanh brev byte_perm cbrt "
    "ceil clz copysign cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 div_rd div_rn div_ru div_rz "
    "double2float_rd double2float_rn double2float_ru double2float_rz double2hiint double2int_rd "
    "double2int_rn double2int_ru double2int_rz double2ll_rd double2ll_rn double2ll_ru "
    "double2ll_rz double2loint double2uint_rd double2uint_rn double2uint_ru double2uint_rz "
    "double2ull_rd double2ull_rn double2ull_ru double2ull_rz double_as_longlong erf erfc "
    "erfcinv erfcx erfinv exp exp10 exp2 expm1 fast_cosf fast_dividef fast_exp10f fast_expf "
    "fast_log10f fast_log2f fast_logf fast_powf fast_sinf fast_tanf fast_tanhf fdim ffs finitef "
    "float2int_rd float2int_rn float2int_ru float2int_rz float2ll_rd float2ll_rn float2ll_ru "
    "float2ll_rz float2uint_rd float2uint_rn float2uint_ru float2uint_rz float2ull_rd "
    "float2ull_rn float2ull_ru float2ull_rz float_as_int float_as_uint floor fma fma_rd fma_rn "
    "fma_ru fma_rz fmod hadd hiloint2double hypot ilogb int2double_rn int2float_rd int2float_rn "
    "int2float_ru int2float_rz int_as_float isfinited isinf isnan j0 j1 jn ldexp lgamma "
    "ll2double_rd ll2double_rn ll2double_ru ll2double_rz ll2float_rd ll2float_rn ll2float_ru "
    "ll2float_rz llrint llround log log10 log1p log2 logb longlong_as_double mul24 mul_rd "
    "mul_rn mul_ru mul_rz mulhi nearbyint nextafter norm3d norm4d normcdf normcdfinv popc pow "
    "rcbrt rcp64h rcp_rd rcp_rn rcp_ru rcp_rz remainder rhadd rhypot rint rnorm3d rnorm4d round "
    "rsqrt rsqrt_rn sad saturatef scalbn signbit sin sinh sinpi sqrt sqrt_rd sqrt_rn sqrt_ru "
    "sqrt_rz sub_rd sub_rn sub_ru sub_rz tan tanh tgamma trunc uint2double_rn uint2float_rd "
    "uint2float_rn uint2float_ru uint2float_rz uint_as_float ull2double_rd ull2double_rn "
    "ull2double_ru ull2double_rz ull2float_rd ull2float_rn ull2float_ru ull2float_rz y0 y1 yn";

static const struct {
    const char *owner;
    const char *names;
    const char *home; // under which they are spelt
} NAMESPACES[] = {
    {LANGUAGE, LANGUAGE_NAMES, LANGUAGE},
    {LANGUAGE ".core", INNER_NAMES, LANGUAGE},
    {LANGUAGE ".core", LANGUAGE_NAMES, LANGUAGE},
    {LANGUAGE ".math", MATH_NAMES, LANGUAGE},
    {LANGUAGE ".PropagateNan", "ALL NONE", LANGUAGE ".PropagateNan"},
    {LANGUAGE ".dtype", "SIGNEDNESS", LANGUAGE ".dtype"},
    {LANGUAGE ".dtype.SIGNEDNESS", "SIGNED UNSIGNED", LANGUAGE ".dtype.SIGNEDNESS"},
    {LANGUAGE ".extra", "cuda hip libdevice", LANGUAGE ".extra"},
    {LANGUAGE ".extra.hip", "libdevice", LANGUAGE ".extra"},
    {LANGUAGE ".extra.cuda", "libdevice", LANGUAGE ".extra"},
    {LANGUAGE ".extra.cuda",
     "convert_custom_float8_sm70 convert_custom_float8_sm80 gdc_launch_dependents gdc_wait "
     "globaltimer num_threads num_warps smid",
     LANGUAGE ".extra.cuda"},
    {LANGUAGE ".extra.libdevice", LIBDEVICE_NAMES, LANGUAGE ".extra.libdevice"},
};

// As an attribute of the language, and as printed.
static const char *const DTYPE_NAMES[DTYPE_COUNT][2] = {
    [DTYPE_BOOL] = {"int1", "int1"},         [DTYPE_INT8] = {"int8", "int8"},
    [DTYPE_INT16] = {"int16", "int16"},      [DTYPE_INT32] = {"int32", "int32"},
    [DTYPE_INT64] = {"int64", "int64"},      [DTYPE_UINT8] = {"uint8", "uint8"},
    [DTYPE_UINT16] = {"uint16", "uint16"},   [DTYPE_UINT32] = {"uint32", "uint32"},
    [DTYPE_UINT64] = {"uint64", "uint64"},   [DTYPE_FP8E4M3] = {"float8e4nv", "fp8e4nv"},
    [DTYPE_FP8E5M2] = {"float8e5", "fp8e5"}, [DTYPE_FP16] = {"float16", "fp16"},
    [DTYPE_BF16] = {"bfloat16", "bf16"},     [DTYPE_FP32] = {"float32", "fp32"},
    [DTYPE_FP64] = {"float64", "fp64"}};

const char *py_dtype_name(DType dtype) {
    return DTYPE_NAMES[dtype][1];
}

bool py_is_listed(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at += length)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

// NULL if the name is not one of the few that are values here.
static PyValue *language_value(PyEvaluator *py, const char *name) {
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (py_is(DTYPE_NAMES[dtype][0], name))
            return py_dtype(py, dtype, 0);
    if (py_is_listed("core standard random", name))
        return py_external(py, LANGUAGE ".core");
    if (py_is(name, "TRITON_MAX_TENSOR_NUMEL"))
        return py_integer(py, 1 << 20);
    if (py_is(name, "CONSTEXPR_0"))
        return py_constexpr(py, py_integer(py, 0));
    if (py_is(name, "target_info"))
        return py_global(py, py_stand_in(py, STAND_IN_TRITON), "_target_info");
    return py_is(name, "pi32_t") ? py_dtype(py, DTYPE_INT32, 1) : NULL;
}

static PyValue *missing_external(PyEvaluator *py, const char *owner, const char *name) {
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < COUNT_OF(NAMESPACES); i++)
        for (const char *at = NAMESPACES[i].names; *at && py_is(NAMESPACES[i].owner, owner);) {
            size_t length = strcspn(at, " ");
            suggestion_offer(&suggestion, arena_substring(py->arena, at, length));
            at += length + (at[length] == ' ');
        }
    return py_raise(py, "AttributeError", "%s has no attribute '%s' in Triton %s%s", owner, name,
                    triton_release_name(py->arena, py->environment.triton),
                    suggestion_hint(&suggestion));
}

// Only a probe misses a name that was dropped, or one that is newer than a release left unnamed.
static bool release_has(const PyEvaluator *py, const char *owner, const char *name) {
    TritonRelease release = py->environment.triton;
    if (py_is(owner, LANGUAGE ".core") && py_is_listed("advance to_tensor", name))
        return true;
    if (py->probes && triton_name_dropped(name) && release >= triton_name_dropped(name))
        return false;
    return triton_name_added(name) <= (release > TRITON_OLDEST ? release : TRITON_OLDEST) ||
           (release == TRITON_UNNAMED && !py->probes);
}

PyValue *py_external_attribute(PyEvaluator *py, const char *owner, const char *name) {
    bool is_language = py_is(owner, LANGUAGE) || py_is(owner, LANGUAGE ".core");
    PyValue *value = is_language ? language_value(py, name) : NULL;
    if (value)
        return value;
    if (py_is(owner, PY_FP8E4B15_POINTER) && py_is(name, "element_ty"))
        return py_external(py, FP8E4B15);
    if (is_language && !release_has(py, owner, name))
        return py_raise(py, "AttributeError", "%s has no attribute '%s' in Triton %s", owner, name,
                        triton_release_name(py->arena, py->environment.triton));
    for (int i = 0; i < COUNT_OF(NAMESPACES); i++)
        if (py_is(NAMESPACES[i].owner, owner) && py_is_listed(NAMESPACES[i].names, name))
            return py_external(py, arena_format(py->arena, "%s.%s", NAMESPACES[i].home, name));
    // Triton 2 kept libdevice in tl.math. Code that still says so, and has no other way to fall
    // back on, gets what it meant.
    if (!py->probes && py_is(owner, LANGUAGE ".math") && py_is_listed(LIBDEVICE_NAMES, name))
        return py_external_attribute(py, LANGUAGE ".extra.libdevice", name);
    if (py_is(owner, LANGUAGE ".core") && (*name == '_' || py_is(name, "sort_impl")))
        NEED(py_find_standard_helper(py, name, &value));
    return value ? value : missing_external(py, owner, name);
}

bool py_is_pointer_to_other_type(const PyValue *type) {
    return (type->kind == PY_DTYPE && type->pointer_depth > 1) ||
           (type->kind == PY_EXTERNAL && py_is(type->string, PY_FP8E4B15_POINTER));
}

PyValue *py_call_external(PyEvaluator *py, const char *name, PyCall call) {
    PyValue *first = call.count ? py_unwrap(call.values[0]) : NULL;
    if (first && py_is(name, LANGUAGE ".constexpr"))
        return py_constexpr(py, first);
    if (first && first->kind == PY_DTYPE && py_is(name, LANGUAGE ".pointer_type"))
        return py_dtype(py, first->dtype, first->pointer_depth + 1);
    if (first && first->kind == PY_EXTERNAL && py_is(first->string, FP8E4B15) &&
        py_is(name, LANGUAGE ".pointer_type"))
        return py_external(py, PY_FP8E4B15_POINTER);
    for (DType dtype = 0; dtype < DTYPE_COUNT && py_is(name, LANGUAGE ".dtype"); dtype++)
        if (first && first->kind == PY_STRING && py_is(first->string, py_dtype_name(dtype)))
            return py_dtype(py, dtype, 0);
    PyValue *helpers = py_global(py, py_stand_in(py, STAND_IN_TRITON), "_language");
    NEED(helpers);
    PyValue *helper = strncmp(name, LANGUAGE ".", sizeof LANGUAGE) == 0
                          ? py_class_member(helpers, name + sizeof LANGUAGE)
                          : NULL;
    if (helper)
        return py_call(py, helper, call);
    return py_unknown(py, arena_format(py->arena, "%s outside a kernel", name));
}

PyValue *py_dtype_attribute(PyEvaluator *py, PyValue *dtype, const char *name) {
    bool is_pointer = dtype->pointer_depth > 0;
    bool is_float = !is_pointer && dtype_is_float(dtype->dtype);
    if (py_is(name, "element_ty") && is_pointer)
        return py_dtype(py, dtype->dtype, dtype->pointer_depth - 1);
    if (py_is(name, "name"))
        return py_string(py, py_str(py, dtype));
    if (py_is(name, "scalar"))
        return dtype;
    if (!is_pointer &&
        (py_is(name, "primitive_bitwidth") || (py_is(name, "int_bitwidth") && !is_float)))
        return py_integer(py, dtype_bits(dtype->dtype));
    if (is_float && py_is(name, "fp_mantissa_width"))
        return py_integer(py, dtype_mantissa_bits(dtype->dtype));
    return py_builtin_member(py, dtype, "dtype", name);
}
