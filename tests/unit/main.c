#include "tests/unit/unit.h"

int main(int argument_count, char **arguments) {
    return test_main(argument_count, arguments);
}
