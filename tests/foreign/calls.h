int foreign_call(const char *name, int comm, int a, int b);
void foreign_start_thread(int comm, int peer, int receives, const char *gate);
void foreign_join_thread(void);
