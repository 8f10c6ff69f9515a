#pragma once

void mpiguard_follow_exits(int rank, int size);
void mpiguard_ignore_exits(void);
// Tells whether the other ranks would follow this one's exit, and makes them able to.
int mpiguard_exit_ends_job(void);
int mpiguard_fate(int rank);
void mpiguard_die(int status);
