#include "compiler/ir/ir.h"

#include <string.h>

IrType ir_scalar_type(DType dtype) {
    return (IrType){.dtype = dtype};
}

IrType ir_element_type(IrType type) {
    return (IrType){.dtype = type.dtype, .pointer = type.pointer};
}

IrType ir_with_dtype(IrType type, DType dtype) {
    type.dtype = dtype;
    type.pointer = false;
    return type;
}

IrType ir_with_shape(IrType type, int rank, const int *shape) {
    IrType result = ir_element_type(type);
    result.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        result.shape[axis] = shape[axis];
    return result;
}

IrType ir_without_axis(IrType type, int axis) {
    for (int i = axis + 1; i < type.rank; i++)
        type.shape[i - 1] = type.shape[i];
    type.shape[--type.rank] = 0;
    return type;
}

bool ir_type_equal(IrType left, IrType right) {
    return left.dtype == right.dtype && left.pointer == right.pointer && ir_same_shape(left, right);
}

bool ir_same_shape(IrType left, IrType right) {
    return left.rank == right.rank &&
           memcmp(left.shape, right.shape, (size_t)left.rank * sizeof left.shape[0]) == 0;
}

int ir_element_count(IrType type) {
    int count = 1;
    for (int axis = 0; axis < type.rank; axis++)
        count *= type.shape[axis];
    return count;
}

void ir_print_type(IrType type, Text *out) {
    if (type.pointer)
        text_append(out, "*");
    text_append(out, dtype_name(type.dtype));
    for (int axis = 0; axis < type.rank; axis++)
        text_format(out, "%s%d", axis ? ", " : "[", type.shape[axis]);
    if (type.rank)
        text_append(out, "]");
}
