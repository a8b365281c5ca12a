// `scripts/bench codecs`: each codec's kernels beside a copy of the same floats.

#include <Kokkos_Core.hpp>
#include <exception>
#include <iostream>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "codecs/workbench.hpp"
#include "support/arguments.hpp"
#include "support/compressor_names.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using qcomm::detail::Isa;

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

void print_table(const Workbench& workbench, std::size_t bytes,
                 const std::vector<NamedCompressor>& compressors, const std::string& figures_file) {
  using Backend = qcomm::detail::Backend<Space>;
  const std::string target(Backend::is_device ? Space::name()
                                              : qcomm::detail::name(qcomm::detail::active_isa()));
  Report report(Backend::describe() + ", concurrency " + std::to_string(Space().concurrency()) +
                    ", " + size_name(bytes),
                "codecs/" + target + "/" + size_name(bytes),
                {{"copy_bytes_per_second", "copy", Unit::bytes_per_second},
                 {"encode_bytes_per_second", "encode", Unit::bytes_per_second},
                 {"decode_bytes_per_second", "decode", Unit::bytes_per_second},
                 {"merge_bytes_per_second", "merge", Unit::bytes_per_second},
                 {"encode_over_copy", "enc/copy", Unit::factor},
                 {"decode_over_copy", "dec/copy", Unit::factor},
                 {"merge_over_copy", "merge/copy", Unit::factor},
                 {"ratio", "ratio", Unit::factor},
                 {"error", "error", Unit::error}},
                figures_file);
  const auto size = static_cast<double>(bytes);
  for (const NamedCompressor& named : compressors) {
    const CodecFigures got = std::visit(
        [&](const auto& compressor) { return workbench.measure(compressor); }, named.compressor);
    report.add(named.name, {size / got.copy, size / got.encode, size / got.decode, size / got.merge,
                            got.encode / got.copy, got.decode / got.copy, got.merge / got.copy,
                            size / got.encoded_bytes, got.error});
  }
}

void run(const Arguments& arguments) {
  const auto compressors = parse_compressors(arguments.list("--codecs", "block8"));
  const std::set<Isa> isas = parse_isas(arguments.list("--isa", "best"));
  const double seconds = parse_positive(arguments.get("--seconds", "0.25"));
  for (const std::size_t bytes : parse_sizes(arguments.list("--sizes", "64MiB"))) {
    const Workbench workbench(bytes / sizeof(float), seconds);
    for (const Isa isa : isas) {
      qcomm::detail::active_isa() = isa;
      print_table(workbench, bytes, compressors, arguments.get("--figures", ""));
    }
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    bench::run({argc, argv, {"--codecs", "--isa", "--sizes", "--seconds", "--figures"}});
  } catch (const std::exception& error) {
    std::cerr << "codecs: " << error.what() << '\n';
    return 1;
  }
}
