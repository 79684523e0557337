#pragma once

enum class Sign : short { plus, minus };

__device__ inline float signed_as(Sign sign, float value) {
    return sign == Sign::minus ? -value : value;
}
