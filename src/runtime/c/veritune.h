/* Runs .vtm artifacts from C, with no compiler. docs/deploying.md is its manual. */
#ifndef VERITUNE_H
#define VERITUNE_H

/* NOLINTBEGIN(modernize-deprecated-headers,modernize-use-using,performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VERITUNE_API __attribute__((visibility("default")))

/* The same numbers as the command line's exit statuses. */
typedef enum {
  VERITUNE_OK = 0,
  VERITUNE_WRONG_RESULT = 1, /* the artifact failed its self-test */
  VERITUNE_BAD_INPUT = 2,    /* a bad file or argument, or code that this device cannot run */
  VERITUNE_FAILURE = 3,      /* of the device, or for want of memory */
  VERITUNE_CANCELLED = 130
} veritune_status;

/* Start from VERITUNE_DEFAULT_OPTIONS. Fields are only ever appended. */
typedef struct {
  size_t size;              /* of this structure, as the caller was compiled */
  int32_t threads;          /* 0 for one on each available processor */
  int32_t strict;           /* unless 0, a fallback is an error */
  size_t variant;           /* which of the artifact's sets of shapes */
  const char* device;       /* a part of an accelerator's name; NULL for the artifact's own */
  const char* cache_folder; /* for the self-test's verdict; NULL for the user's */
} veritune_options;

#define VERITUNE_DEFAULT_OPTIONS {sizeof(veritune_options), 0, 0, 0, NULL, NULL}

/* An input or an output: dense and row-major. It lives as long as its model. An open extent is -1,
 * and `bytes` is then 0. */
typedef struct {
  const char* name;
  const char* dtype; /* such as "float32", "int64" or "bool" */
  size_t rank;
  const int64_t* shape;
  size_t bytes;
} veritune_port;

typedef struct veritune_model veritune_model;
typedef struct veritune_token veritune_token;
typedef struct veritune_state veritune_state;

/* Loads an artifact, which first tests itself if it is new to this device. `options` may be NULL.
 * An artifact holds native code: load only what you would trust as a library. */
VERITUNE_API veritune_status veritune_load(const char* path, const veritune_options* options,
                                           veritune_model** model);

/* A second handle to a model, whose inputs have these shapes: one for each input, of its rank. Its
 * ports say how large the outputs are, and it runs like any model. Nothing is compiled or copied,
 * so a program may make one for each run. The two share their seed, and are freed in any order. */
VERITUNE_API veritune_status veritune_with_shapes(const veritune_model* model,
                                                  const int64_t* const* shapes,
                                                  veritune_model** shaped);

/* It takes NULL too. */
VERITUNE_API void veritune_free(veritune_model* model);

/* These give NULL beyond the last one. */
VERITUNE_API const veritune_port* veritune_input(const veritune_model* model, size_t index);
VERITUNE_API const veritune_port* veritune_output(const veritune_model* model, size_t index);
/* What loading has to say, such as each kernel that was replaced. */
VERITUNE_API const char* veritune_warning(const veritune_model* model, size_t index);

/* Takes a buffer for each input and each output, aligned to its elements. No output may overlap
 * another buffer. Calls from several threads overlap. After an error, outputs hold anything. */
VERITUNE_API veritune_status veritune_run(veritune_model* model, const void* const* inputs,
                                          void* const* outputs);

/* The same, but it ends with VERITUNE_CANCELLED soon after the token is cancelled, or at once if it
 * was before. The model stays usable. `token` may be NULL, and several runs may share one. */
VERITUNE_API veritune_status veritune_run_cancellable(veritune_model* model,
                                                      const void* const* inputs,
                                                      void* const* outputs,
                                                      const veritune_token* token);

/* Makes a model's random numbers repeatable. Each run still draws new ones, the same as the run at
 * that place after any other call with this seed. It takes NULL too. */
VERITUNE_API void veritune_seed(veritune_model* model, uint64_t seed);

/* NULL for want of memory. */
VERITUNE_API veritune_token* veritune_token_new(void);
/* For good. Any thread may call it, and so may a signal handler. It takes NULL too. */
VERITUNE_API void veritune_token_cancel(veritune_token* token);
/* Once no run is using it. It takes NULL too. */
VERITUNE_API void veritune_token_free(veritune_token* token);

/* A state of a model that was saved from one. It carries tensors, such as a decoder's cache, from
 * each run to the next, and the model's ports leave those out. A model's states share its weights,
 * and may run at once. They and the model are freed in any order. */
VERITUNE_API veritune_status veritune_state_new(const veritune_model* model,
                                                veritune_state** state);
/* It takes NULL too. */
VERITUNE_API void veritune_state_free(veritune_state* state);

/* Takes a buffer and a shape for each of the model's inputs. `shapes` may be NULL if none is open,
 * and so may `token`. One thread uses a state at a time. An error leaves it as it was. */
VERITUNE_API veritune_status veritune_state_run(veritune_state* state, const void* const* inputs,
                                                const int64_t* const* shapes,
                                                const veritune_token* token);
/* An output of the last run that succeeded, and in `data` its elements. Both live until the next
 * such run. It gives NULL beyond the last output, and before the first run. */
VERITUNE_API const veritune_port* veritune_state_output(const veritune_state* state, size_t index,
                                                        const void** data);
/* The number of positions in its cache. */
VERITUNE_API int64_t veritune_state_length(const veritune_state* state);
/* Forgets all positions from `length` on. */
VERITUNE_API veritune_status veritune_state_truncate(veritune_state* state, int64_t length);
/* Forgets everything. It takes NULL too. */
VERITUNE_API void veritune_state_reset(veritune_state* state);

/* Why this thread's last call failed. It lives until the next one fails. */
VERITUNE_API const char* veritune_last_error(void);

VERITUNE_API const char* veritune_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-deprecated-headers,modernize-use-using,performance-enum-size) */

#endif
