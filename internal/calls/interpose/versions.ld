/* Our PMPI_X have an empty version, as wrappers.c explains. GNU ld links a host against a shared library with such
   symbols only if that defines some version. The gold linker cannot read this file: there, build with -tags nointerpose. */
VERSION { MPIGUARD { }; }
