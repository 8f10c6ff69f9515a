#pragma once
#include "shim.h"

int mpiguard_make_error_handlers(void);
int mpiguard_set_handler(int kind, mpiguard_handle object, int returns);
int mpiguard_restore_handler(int kind, mpiguard_handle object, mpiguard_handle handler);
int mpiguard_get_handler(int kind, mpiguard_handle object, mpiguard_handle *handler, int *returns);
int mpiguard_watch(int kind, mpiguard_handle object, int on);
void mpiguard_announce_finalize(void);
int mpiguard_in_handler(void);
int mpiguard_set_name(int kind, mpiguard_handle object, const char *name);
int mpiguard_get_name(int kind, mpiguard_handle object, char *name);
int mpiguard_find_members(int kind, mpiguard_handle object, int n, int *ranks, int guessed, int *guesses, int *places);
int mpiguard_place(int kind, mpiguard_handle object, int *rank, int *size);
int mpiguard_free(int kind, mpiguard_handle object);
int mpiguard_c2f(int kind, mpiguard_handle object);
mpiguard_handle mpiguard_f2c(int kind, int fint);
