/* The interface of a compiled CPU kernel. Changing it changes the artifact's format version. */
#ifndef VERITUNE_RUNTIME_KERNEL_ABI_H
#define VERITUNE_RUNTIME_KERNEL_ABI_H

#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */

#define VERITUNE_KERNEL_SYMBOL "veritune_kernel"

/* Computes one task. Tasks may run in any order, on any threads, at once.
 *
 * buffers  the arguments, then the result; aligned to their elements. For an open kernel, an
 *          int64_t for each of its lengths follows
 * scratch  memory that no other running task uses; its content is undefined
 * task     from 0 to the kernel's task count, exclusive
 * error    starts at 0; a task that cannot give a result stores another value */
/* NOLINTNEXTLINE(modernize-use-using) */
typedef void (*veritune_kernel_function)(void* const* buffers, void* scratch, int64_t task,
                                         int32_t* error);

#endif
