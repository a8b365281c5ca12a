// `scripts/bench codecs`: each codec's kernels beside a copy of the same floats.

#include <Kokkos_Core.hpp>
#include <array>
#include <exception>
#include <iostream>
#include <set>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "codecs/codec_timer.hpp"
#include "support/arguments.hpp"
#include "support/compressor_names.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using qcomm::detail::Isa;
using Space = Kokkos::DefaultExecutionSpace;

struct NamedCompressor {
  std::string name;
  AnyCompressor compressor;
};

std::vector<NamedCompressor> parse_compressors(const std::vector<std::string>& texts) {
  std::vector<NamedCompressor> compressors;
  for (const std::string& text : texts) {
    Name name(text);
    compressors.push_back({text, take_compressor(name)});
    name.require_understood();
  }
  return compressors;
}

// A name is a cap, as in QCOMM_ISA, so on a lesser processor several name the same ISA.
std::set<Isa> parse_isas(const std::vector<std::string>& names) {
  std::set<Isa> isas;
  for (const std::string& name : names) {
    isas.insert(name == "best" ? qcomm::detail::active_isa().load()
                               : qcomm::detail::choose_isa(name.c_str()));
  }
  return isas;
}

using Backend = qcomm::detail::Backend<Space>;

// Names the processor in the figures' keys. One CPU thread is the usual case, and goes unsaid.
std::string target_name() {
  if (Backend::is_device) return Space::name();
  const std::string isa(qcomm::detail::name(qcomm::detail::active_isa()));
  const int threads = Space().concurrency();
  return threads == 1 ? isa : isa + "-" + std::to_string(threads) + "-threads";
}

Column comparison_column(const std::string& operation, const std::string& heading) {
  if (Backend::is_device) return {operation + "_share_of_copy", heading + "%copy", Unit::share};
  return {operation + "_over_copy", heading + "/copy", Unit::factor};
}

// A GPU's kernels are bound by memory, so there each is judged by the bytes that it moves.
std::array<double, 3> compare_with_copy(const CodecFigures& got, double size) {
  if (!Backend::is_device) {
    return {got.encode / got.copy, got.decode / got.copy, got.merge / got.copy};
  }
  const double copy_rate = 2 * size / got.copy;
  // Encoding and decoding read one form and write the other; merging reads and writes both.
  const double both_forms = size + got.encoded_bytes;
  return {both_forms / got.encode / copy_rate, both_forms / got.decode / copy_rate,
          2 * both_forms / got.merge / copy_rate};
}

void print_table(const CodecTimer<Space>& timer, std::size_t bytes,
                 const std::vector<NamedCompressor>& compressors, const std::string& figures_file) {
  Report report(Backend::describe() + ", concurrency " + std::to_string(Space().concurrency()) +
                    ", " + size_name(bytes),
                "codecs/" + target_name() + "/" + size_name(bytes),
                {{"copy_bytes_per_second", "copy", Unit::bytes_per_second},
                 {"encode_bytes_per_second", "encode", Unit::bytes_per_second},
                 {"decode_bytes_per_second", "decode", Unit::bytes_per_second},
                 {"merge_bytes_per_second", "merge", Unit::bytes_per_second},
                 comparison_column("encode", "enc"),
                 comparison_column("decode", "dec"),
                 comparison_column("merge", "merge"),
                 {"ratio", "ratio", Unit::factor},
                 {"error", "error", Unit::error}},
                figures_file);
  const auto size = static_cast<double>(bytes);
  for (const NamedCompressor& named : compressors) {
    const CodecFigures got = std::visit(
        [&](const auto& compressor) { return timer.measure(compressor); }, named.compressor);
    const auto [encode, decode, merge] = compare_with_copy(got, size);
    report.add(named.name, {size / got.copy, size / got.encode, size / got.decode, size / got.merge,
                            encode, decode, merge, size / got.encoded_bytes, got.error});
  }
}

// Kokkos takes the number from the environment, and a backend without threads ignores it.
void require_threads(const std::string& wanted) {
  const std::string threads = std::to_string(Space().concurrency());
  if (wanted.empty() || wanted == threads) return;
  throw std::invalid_argument("--threads is " + wanted + ", but Kokkos's " + Space::name() +
                              " backend runs " + threads + "; use a Kokkos with OpenMP");
}

void run(const Arguments& arguments) {
  require_threads(arguments.get("--threads", ""));
  const auto compressors = parse_compressors(arguments.list("--codecs", "block8"));
  const std::set<Isa> isas = parse_isas(arguments.list("--isa", "best"));
  const double seconds = parse_positive(arguments.get("--seconds", "0.25"));
  for (const std::size_t bytes : parse_sizes(arguments.list("--sizes", "64MiB"))) {
    const CodecTimer<Space> timer(bytes / sizeof(float), seconds);
    for (const Isa isa : isas) {
      qcomm::detail::active_isa() = isa;
      print_table(timer, bytes, compressors, arguments.get("--figures", ""));
    }
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    bench::run(
        {argc, argv, {"--codecs", "--isa", "--sizes", "--seconds", "--threads", "--figures"}});
  } catch (const std::exception& error) {
    std::cerr << "codecs: " << error.what() << '\n';
    return 1;
  }
}
