#include "launcher/backend.h"

bool device_spread_add(Device *device, DeviceSpread spread, DeviceAddress perturbed, Error *error) {
    UtilityKernel utility = {
        .kind = UTILITY_SPREAD, .units = spread.count, .spread = {spread, perturbed}};
    return device_run_utility(device, utility, error);
}

bool device_spread_tighten(Device *device, DeviceSpread spread, DeviceAddress bounds,
                           Error *error) {
    UtilityKernel utility = {.kind = UTILITY_TIGHTEN,
                             .units = spread_neighbourhoods(spread.count),
                             .tighten = {spread, bounds}};
    return device_run_utility(device, utility, error);
}
