// What a C program does in place of a Field and a Plan: messages of subarray types.
void cube_init(int side, int corners, int rank);
void cube_loop(int times);
void cube_free(void);

void transpose_init(int side, int axis);
void transpose_run(double *from, double *to);
void transpose_free(void);
