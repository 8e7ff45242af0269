/* overlap MODEL.vtm: cancels one of two endless runs, and then the other, with short runs between.
 * The model takes a number of trips and a float, and adds 1 in each trip. */
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <time.h>
#include <veritune.h>

static veritune_model* model;

static veritune_status count(int64_t trips, const veritune_token* token) {
  const float x = 4;
  float y = 0;
  const veritune_status status =
      veritune_run_cancellable(model, (const void*[]){&trips, &x}, (void*[]){&y}, token);
  assert(status == VERITUNE_OK ? y == x + trips : strstr(veritune_last_error(), "cancelled") != 0);
  return status;
}

static void* count_for_ever(void* token) {
  assert(count(INT64_MAX, token) == VERITUNE_CANCELLED);
  return NULL;
}

/* Nothing but the loop keeps the thread busy for long. */
static void await_work(pthread_t thread) {
  clockid_t clock;
  struct timespec start, now;
  assert(pthread_getcpuclockid(thread, &clock) == 0 && clock_gettime(clock, &start) == 0);
  do {
    sched_yield();
    assert(clock_gettime(clock, &now) == 0);
  } while ((now.tv_sec - start.tv_sec) * 1e3 + (now.tv_nsec - start.tv_nsec) / 1e6 < 20);
}

int main(int argc, char** argv) {
  assert(argc == 2 && veritune_load(argv[1], NULL, &model) == VERITUNE_OK);
  veritune_token* tokens[2];
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) {
    tokens[i] = veritune_token_new();
    assert(count(2, tokens[i]) == VERITUNE_OK);
    assert(pthread_create(&threads[i], NULL, count_for_ever, tokens[i]) == 0);
  }
  for (int i = 0; i < 2; ++i) {
    await_work(threads[i]);
    assert(count(3, NULL) == VERITUNE_OK);
    veritune_token_cancel(tokens[i]);
    assert(pthread_join(threads[i], NULL) == 0);
    assert(count(0, tokens[i]) == VERITUNE_CANCELLED);
    veritune_token_free(tokens[i]);
  }
  assert(count(5, NULL) == VERITUNE_OK);
  veritune_token_cancel(NULL);
  veritune_token_free(NULL);
  veritune_free(model);
  return 0;
}
