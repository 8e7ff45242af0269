// Tunes a model, saves it, loads it again, runs it, and has the result judged.
#include <veritune/veritune.h>

#include <iostream>

int main(int count, char** words) try {
  using namespace veritune;
  if (count != 5) throw InputError("usage: tune_model MODEL.onnx IN.npz MODEL.vtm OUT.npz");
  const Model model = Model::read(words[1]);
  const NamedTensors inputs = decode_npz(as_text(read_file(words[2]).bytes()));

  CompileOptions options;
  options.target = "cpu";
  TuneOptions tuning;
  tuning.trials = 8;
  const Tuned tuned = tune(model.graph_for(inputs), tuning, options);
  std::cout << tuned.progress.trials << " trials\n";
  Session session(model, options);
  session.adopt(tuned.compiled.value());
  session.save(words[3]);

  Session loaded(load_artifacts(words[3]), options);
  const Session::Outputs outputs = loaded.run(inputs);
  const NamedTensors result(outputs.begin(), outputs.end());
  write_npz(words[4], result);

  const diagnose::Diagnosis diagnosis = diagnose::diagnose(model, inputs, {{"tuned", result}});
  std::cout << report::text_of(diagnosis);
  return diagnosis.is_all_correct() ? 0 : 1;
} catch (const veritune::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
