/* Prints each row of the output for inputs of ones with so many rows: shapes MODEL.vtm ROWS...
 * The model has one input and one output, both matrices of floats with an open number of rows. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <veritune.h>

static void run(const veritune_model* model, int64_t rows) {
  const int64_t shape[] = {rows, veritune_input(model, 0)->shape[1]};
  const int64_t* shapes[] = {shape};
  veritune_model* shaped = NULL;
  if (veritune_with_shapes(model, shapes, &shaped) != VERITUNE_OK) {
    printf("%s\n", veritune_last_error());
    return;
  }
  const veritune_port* result = veritune_output(shaped, 0);
  float* x = malloc(veritune_input(shaped, 0)->bytes);
  float* y = malloc(result->bytes);
  for (int64_t i = 0; i < shape[0] * shape[1]; ++i) x[i] = 1;
  const void* inputs[] = {x};
  void* outputs[] = {y};
  assert(veritune_run(shaped, inputs, outputs) == VERITUNE_OK);
  for (int64_t row = 0; row < result->shape[0]; ++row) printf("%g ", y[row * result->shape[1]]);
  printf("\n");
  free(x);
  free(y);
  veritune_free(shaped);
}

int main(int count, char** words) {
  veritune_model* model = NULL;
  assert(count > 1 && veritune_load(words[1], NULL, &model) == VERITUNE_OK);
  assert(veritune_input(model, 0)->shape[0] == -1 && veritune_output(model, 0)->shape[0] == -1);
  const void* inputs[] = {words};
  void* outputs[] = {words};
  assert(veritune_run(model, inputs, outputs) != VERITUNE_OK);
  for (int word = 2; word < count; ++word) run(model, strtol(words[word], NULL, 10));
  veritune_free(model);
  return 0;
}
