#define _GNU_SOURCE
#include "../foreign/fint.h"

#define LOOP wrapped_loop
#include "foreign_loop.h"

#include "direct.h"
#undef LOOP
#define LOOP direct_loop
#include "foreign_loop.h"
