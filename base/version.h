#pragma once

#define STROP_VERSION "0.1.0"
