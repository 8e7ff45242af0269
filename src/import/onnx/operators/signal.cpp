// Fourier transforms, as products with tables of roots of unity, and the filters used with them.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "reference/elementwise.h"

namespace veritune::onnx {
namespace {

constexpr int64_t largest_table = int64_t{1} << 26;
/// A longer transform is split into shorter ones, if its length has factors.
constexpr int64_t longest_direct = 512;

/// Zeros, to be filled in on the host.
Tensor new_table(const Shape& shape) {
  validate_shape(shape);
  if (element_count(shape) > largest_table) {
    throw UnsupportedError("it needs a table of {} numbers, and the limit is {}",
                           element_count(shape), largest_table);
  }
  return Tensor::filled({DType::float64, shape}, 0);
}

/// e to the power of 2πi times `turns` / `length`, which is exact on the axes.
std::complex<double> root_of_unity(int64_t turns, int64_t length) {
  const int64_t quarters = turns % length * 4;
  const double rest = static_cast<double>(quarters % length) / static_cast<double>(length);
  std::complex<double> root = std::polar(1.0, rest * std::numbers::pi / 2);
  for (int64_t done = 0; done < quarters / length; ++done) root = {-root.imag(), root.real()};
  return root;
}

struct Transform {
  int64_t length;
  int64_t bins;  ///< how many of the frequencies are wanted
  bool is_inverse;
};

/// table[n, part, k, :] is what the real or imaginary part of sample n adds to frequency k.
Value roots(Value x, int64_t samples, const Transform& transform) {
  const int64_t parts = x.shape().back();
  const Tensor table = new_table({samples, parts, transform.bins, 2});
  const std::span<double> numbers = table.elements<double>();
  for (int64_t n = 0; n < samples; ++n) {
    for (int64_t k = 0; k < transform.bins; ++k) {
      std::complex<double> root = root_of_unity(n * k, transform.length);
      if (!transform.is_inverse) root = std::conj(root);
      for (int64_t part = 0; part < parts; ++part) {
        const int64_t place = ((n * parts + part) * transform.bins + k) * 2;
        numbers[place] = part == 0 ? root.real() : -root.imag();
        numbers[place + 1] = part == 0 ? root.imag() : root.real();
      }
    }
  }
  return x.builder->constant(reference::cast(table, x.dtype()));
}

/// The largest one that is not above the square root.
int64_t middle_factor(int64_t number) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(number)));
  while (number % factor != 0) --factor;
  return factor;
}

/// From [signals, samples, 1 or 2] to [signals, bins, 2], unscaled. Missing samples are zero.
Value fourier(Value x, const Transform& transform) {
  const auto [length, bins, is_inverse] = transform;
  const int64_t signals = x.shape()[0];
  const int64_t parts = x.shape()[2];
  const int64_t outer = length <= longest_direct ? 1 : middle_factor(length);
  const auto axis = Affine::variable;
  if (outer == 1) {
    const int64_t samples = std::min<int64_t>(x.shape()[1], length);
    const Value table = reshape(roots(x, samples, transform), {samples, parts, 2 * bins});
    const Contraction product{
        {samples, parts}, {axis(0), axis(2), axis(3)}, {axis(2), axis(3), axis(1)}};
    return reshape(contract(product, x, table, {signals, 2 * bins}), {signals, bins, 2});
  }
  // Cooley and Tukey's step: transform every inner-th sample, rotate, and transform across those.
  const int64_t inner = length / outer;
  const Value strided =
      view(x, {signals, inner, outer, parts}, {axis(0), axis(2) * inner + axis(1), axis(3)});
  const Value first =
      fourier(reshape(strided, {signals * inner, outer, parts}), {outer, outer, is_inverse});
  const Contraction rotation{
      {2}, {axis(0) * inner + axis(2), axis(1), axis(4)}, {axis(2), axis(4), axis(1), axis(3)}};
  const Value rotated = contract(rotation, first, roots(first, inner, {length, outer, is_inverse}),
                                 {signals, outer, inner, 2});
  const Value second =
      fourier(reshape(rotated, {signals * outer, inner, 2}), {inner, inner, is_inverse});
  const Value ordered = move_axis(reshape(second, {signals, outer, inner, 2}), 1, 2);
  return slice(reshape(ordered, {signals, length, 2}), 1, 0, bins);
}

/// A real signal from the first half of its spectrum, where most bins stand for two.
Value real_inverse(Value half, int64_t length) {
  const int64_t bins = std::min<int64_t>(half.shape()[1], length / 2 + 1);
  const Tensor weights = new_table({bins, 2});
  for (int64_t k = 0; k < bins; ++k) {
    const bool is_own_mirror = 2 * k % length == 0;
    weights.elements<double>()[2 * k] = is_own_mirror ? 1 : 2;
    weights.elements<double>()[2 * k + 1] = is_own_mirror ? 0 : 2;
  }
  const Value factors = half.builder->constant(reference::cast(weights, half.dtype()));
  return slice(fourier(slice(half, 1, 0, bins) * factors, {length, length, true}), 2, 0, 1);
}

/// `parts` is 1 if the signal must be real, and 2 if it must be complex.
void expect_signal(Value x, std::optional<int64_t> parts) {
  expect_floats(x);
  if (x.rank() < 2 || (x.shape().back() != 1 && x.shape().back() != 2)) {
    throw InputError("{} has shape {}, but a signal ends in an extent of 1 or 2", label_of(x),
                     to_string(x.shape()));
  }
  if (parts && *parts != x.shape().back()) {
    throw InputError("{} must be {}, since onesided is 1", label_of(x),
                     *parts == 1 ? "real" : "complex");
  }
}

int64_t size_input(OnnxNode& node, size_t position, std::string_view name, int64_t otherwise = 0) {
  const std::optional<Value> given = node.optional_input(position);
  const int64_t size = given ? node.integer_of(*given) : Extent(otherwise);
  require_in_range(name, {size}, 1);
  return size;
}

Value dft(OnnxNode& node) {
  const Value x = node.input(0);
  const bool is_inverse = node.flag("inverse");
  const bool is_onesided = node.flag("onesided");
  expect_signal(x, is_onesided ? std::optional<int64_t>(is_inverse ? 2 : 1) : std::nullopt);
  int64_t given_axis = node.opset() < 20 ? node.integer("axis", 1) : -2;
  if (const auto input = node.opset() < 20 ? std::nullopt : node.optional_input(2)) {
    given_axis = node.integer_of(*input);
  }
  const size_t axis = resolve_axis(given_axis, x.rank());
  const size_t last = x.rank() - 2;
  if (axis > last) throw InputError("axis {} holds the parts of complex numbers", given_axis);
  const int64_t samples = x.shape()[axis];
  const bool is_halved = is_inverse && is_onesided;
  const int64_t length = size_input(node, 1, "dft_length", is_halved ? 2 * (samples - 1) : samples);

  const Value moved = move_axis(x, axis, last);
  Shape others = moved.shape();
  others.resize(last);
  const Value signals = reshape(moved, {element_count(others), samples, x.shape().back()});
  Value y = is_halved
                ? real_inverse(signals, length)
                : fourier(signals, {length, is_onesided ? length / 2 + 1 : length, is_inverse});
  if (is_inverse) y = y / static_cast<double>(length);
  return move_axis(reshape(y, concatenate(others, {y.shape()[1], y.shape()[2]})), last, axis);
}

Value stft(OnnxNode& node) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Value x = node.input(0).rank() == 2 ? unsqueeze(node.input(0), 2) : node.input(0);
  const bool is_onesided = node.flag("onesided", true);
  expect_signal(x, is_onesided ? std::optional<int64_t>(1) : std::nullopt);
  const Shape shape = expect_rank(x, 3, 3).shape();
  const int64_t step = size_input(node, 1, "frame_step");
  const std::optional<Value> window = node.optional_input(2);
  const int64_t length = size_input(
      node, 3, "frame_length", window ? expect_rank(*window, 1, 1).shape()[0] : Extent(shape[1]));
  if (length > shape[1]) {
    throw InputError("a frame of {} samples is longer than the signal's {}", length, shape[1]);
  }
  const int64_t count = (shape[1] - length) / step + 1;
  const auto axis = Affine::variable;
  Value frames =
      view(x, {shape[0], count, length, shape[2]}, {axis(0), axis(1) * step + axis(2), axis(3)});
  if (window) {
    expect_shape(*window, {length});
    frames = frames * unsqueeze(*window, 1);
  }
  const int64_t bins = is_onesided ? length / 2 + 1 : length;
  const Value spectra =
      fourier(reshape(frames, {shape[0] * count, length, shape[2]}), {length, bins, false});
  return reshape(spectra, {shape[0], count, bins, 2});
}

Value as_output(OnnxNode& node, const Tensor& table) {
  return node.builder().constant(
      reference::cast(table, dtype_from_code(node.integer("output_datatype", 1))));
}

/// A sum of cosines, of 0, 1, 2... periods.
Value cosine_window(OnnxNode& node, const std::vector<double>& amplitudes) {
  const int64_t size = node.integer_of(node.input(0));
  const Tensor table = new_table({size});
  const int64_t period = node.flag("periodic", true) ? size : size - 1;
  for (int64_t n = 0; n < size; ++n) {
    double& sum = table.elements<double>()[n];
    for (int64_t k = 0; k < std::ssize(amplitudes); ++k) {
      sum +=
          amplitudes[k] * (period == 0 ? root_of_unity(k, 2) : root_of_unity(k * n, period)).real();
    }
  }
  return as_output(node, table);
}

Value hann(OnnxNode& node) {
  return cosine_window(node, {0.5, -0.5});
}

Value hamming(OnnxNode& node) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

Value blackman(OnnxNode& node) {
  return cosine_window(node, {0.42, -0.5, 0.08});
}

Value mel_weights(OnnxNode& node) {
  const int64_t bands = size_input(node, 0, "num_mel_bins");
  const int64_t length = size_input(node, 1, "dft_length");
  const auto rate = static_cast<double>(size_input(node, 2, "sample_rate"));
  // Mels are proportional to this logarithm, so equal steps of one are equal steps of the other.
  const auto pitch = [&](size_t input) {
    return std::log1p(node.value_of(as_scalar(node.input(input))).at(0) / 700);
  };
  const double lowest = pitch(3);
  const double step = (pitch(4) - lowest) / static_cast<double>(bands + 2);
  const int64_t bins = length / 2 + 1;
  const auto corner = [&](int64_t number) {
    const double hertz = 700 * std::expm1(lowest + step * static_cast<double>(number));
    const double bin = std::floor(static_cast<double>(length + 1) * hertz / rate);
    if (!(step >= 0 && bin >= 0 && bin < static_cast<double>(bins))) {
      throw InputError("its edges must rise, and lie between 0 and half of the sample rate");
    }
    return static_cast<int64_t>(bin);
  };
  const Tensor table = new_table({bins, bands});
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = corner(band + 1);
    table.elements<double>()[peak * bands + band] = 1;
    for (const int64_t foot : {corner(band), corner(band + 2)}) {
      for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
        table.elements<double>()[bin * bands + band] =
            static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
      }
    }
  }
  return as_output(node, table);
}

}  // namespace

OperatorTable signal_operators() {
  constexpr std::string_view primes =
      "A length with a prime factor above 4,096 may be refused, as its table is too large.";
  constexpr std::string_view single = "A symmetric window of one element is its peak.";
  return {
      {"BlackmanWindow", {blackman, single}},
      {"DFT", {in_float32(dft), primes}},
      {"HammingWindow", {hamming, single}},
      {"HannWindow", {hann, single}},
      {"MelWeightMatrix",
       {mel_weights,
        "The triangles' corners are rounded down to whole bins, as in ONNX's own tests. The model "
        "is specialised on all five inputs."}},
      {"STFT", {in_float32(stft), primes}},
  };
}

}  // namespace veritune::onnx
