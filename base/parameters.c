#include "base/image.h"

#include <inttypes.h>

static bool bind_pointer(const Parameter *parameter, const Argument *argument,
                         const uint64_t *storages, uint64_t *value, Error *error) {
    if (argument->kind != ARGUMENT_TENSOR)
        return fail(error, ERROR_INPUT, "expected a tensor");
    const Tensor *tensor = argument->tensor;
    if (dtype_bytes(tensor->dtype) != dtype_bytes(parameter->dtype))
        return fail(error, ERROR_INPUT, "expected a tensor of %s, not %s",
                    dtype_name(parameter->dtype), dtype_name(tensor->dtype));
    *value = storages[tensor->storage] + (uint64_t)tensor->offset;
    if (parameter->divisor > 1 && *value % (uint64_t)parameter->divisor)
        return fail(error, ERROR_INPUT, "the kernel was built for an address aligned to %d bytes",
                    parameter->divisor);
    return true;
}

static bool bind_integer(const Parameter *parameter, const Argument *argument, uint64_t *value,
                         Error *error) {
    int64_t integer = argument->integer;
    *value = dtype_from_integer(parameter->dtype, integer);
    if (dtype_to_integer(parameter->dtype, *value) != integer)
        return fail(error, ERROR_INPUT, "%" PRId64 " does not fit %s", integer,
                    dtype_name(parameter->dtype));
    if (parameter->divisor > 1 && integer % parameter->divisor)
        return fail(error, ERROR_INPUT, "the kernel was built for a multiple of %d, not %" PRId64,
                    parameter->divisor, integer);
    if (parameter->non_negative && integer < 0 && !argument->is_unsigned)
        return fail(error, ERROR_INPUT, "the kernel was built for at least 0, not %" PRId64,
                    integer);
    return true;
}

static bool bind(const Parameter *parameter, Arguments arguments, const uint64_t *storages,
                 uint64_t *value, Error *error) {
    Argument argument;
    if (!arguments_resolve(arguments, parameter->name, &argument))
        return fail(error, ERROR_INPUT, "no value is given");
    if (parameter->pointer)
        return bind_pointer(parameter, &argument, storages, value, error);
    bool integral = argument.kind == ARGUMENT_INTEGER || argument.kind == ARGUMENT_BOOL;
    if (!dtype_is_float(parameter->dtype))
        return integral ? bind_integer(parameter, &argument, value, error)
                        : fail(error, ERROR_INPUT, "expected an integer");
    if (!integral && argument.kind != ARGUMENT_FLOAT)
        return fail(error, ERROR_INPUT, "expected a number");
    double whole =
        argument.is_unsigned ? (double)(uint64_t)argument.integer : (double)argument.integer;
    *value = dtype_from_double(parameter->dtype, integral ? whole : argument.real);
    return true;
}

bool parameters_bind(const Parameter *parameters, int count, Arguments arguments,
                     const uint64_t *storages, uint64_t *values, Error *error) {
    for (int i = 0; i < count; i++)
        if (!bind(&parameters[i], arguments, storages, &values[i], error))
            return fail_within(error, "argument '%s'", parameters[i].name);
    return true;
}
