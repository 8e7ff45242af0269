/* Prints the first number that a model with one input of four floats draws: seed MODEL.vtm
 * There are two runs with no seed, and then two after each of two calls with the same one. */
#include <assert.h>
#include <stdio.h>
#include <veritune.h>

int main(int count, char** words) {
  veritune_model* model = NULL;
  assert(count == 2 && veritune_load(words[1], NULL, &model) == VERITUNE_OK);
  assert(veritune_input(model, 0) != NULL && veritune_input(model, 1) == NULL);
  const float x[4] = {0};
  float y[4];
  const void* inputs[] = {x};
  void* outputs[] = {y};
  for (int run = 0; run < 6; ++run) {
    if (run == 2 || run == 4) veritune_seed(model, 7);
    assert(veritune_run(model, inputs, outputs) == VERITUNE_OK);
    printf("%.9g\n", y[0]);
  }
  veritune_free(model);
  return 0;
}
