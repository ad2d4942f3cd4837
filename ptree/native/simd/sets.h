/* The instruction sets of this build, slowest first, and whether this CPU runs each. */
#pragma once

#if defined(__x86_64__)
#define FOR_EACH_SET(apply, name) apply(name, portable) apply(name, avx2) apply(name, avx512)
/* The builtin reads CPUID, and XGETBV to see that the system saves the wide registers. */
#define HAS(feature) __builtin_cpu_supports(feature)
#define RUNS_avx2 (HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt") && HAS("fma"))
#define RUNS_avx512                                                                          \
    (RUNS_avx2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") && \
     HAS("avx512vbmi2") && HAS("avx512vpopcntdq") && HAS("avx512vnni"))
#elif defined(__aarch64__)
#define FOR_EACH_SET(apply, name) apply(name, portable) apply(name, neon)
#define RUNS_neon 1
#else
#define FOR_EACH_SET(apply, name) apply(name, portable)
#endif
#define RUNS_portable 1

#define SET_NAME(name, set) #set,
#define SET_RUNS(name, set) RUNS_##set,
static const char *const SET_NAMES[] = {FOR_EACH_SET(SET_NAME, )};
enum { SET_COUNT = sizeof SET_NAMES / sizeof *SET_NAMES };

static inline int cpu_runs(int set) { return (int[]){FOR_EACH_SET(SET_RUNS, )}[set]; }

/* Declares `Type_of_set(set)`, which finds the function table that each build exports. */
#define DECLARE_TABLE(Type, set) extern const Type Type##_##set;
#define TABLE_ADDRESS(Type, set) &Type##_##set,
#define DECLARE_TABLES(Type)                                             \
    FOR_EACH_SET(DECLARE_TABLE, Type)                                    \
    static inline const Type *Type##_of_set(int set) {                   \
        return (const Type *[]){FOR_EACH_SET(TABLE_ADDRESS, Type)}[set]; \
    }
