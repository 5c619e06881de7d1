// libFuzzer's way in. `adverb-fuzz --target=NAME` puts that target's examples in the folder NAME,
// and `adverb-fuzz` alone lists the names.

#include <fmt/os.h>

#include <cstdlib>
#include <filesystem>

#include "support/hex.hpp"
#include "target.hpp"

namespace {

adverb::result<void> (*chosen)(adverb::fuzz::input) = nullptr;

void write_examples(const adverb::fuzz::target& of) {
  std::filesystem::create_directory(of.name);
  for (std::size_t i = 0; i < of.examples.size(); ++i) {
    fmt::output_file(fmt::format("{}/example-{}", of.name, i))
        .print("{}", adverb::fuzz::text_of(adverb::test::from_hex(of.examples[i].hex)));
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's choice.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const adverb::fuzz::target& each : adverb::fuzz::all_targets()) {
    if (*count == 1) {
      fmt::print("{}\n", each.name);
    } else if ((*arguments)[1] == fmt::format("--target={}", each.name)) {
      chosen = each.feed;
      write_examples(each);
      return 0;
    }
  }
  if (*count > 1) fmt::print(stderr, "adverb-fuzz: {} names no target\n", (*arguments)[1]);
  std::exit(*count == 1 ? EXIT_SUCCESS : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static_cast<void>(chosen(std::as_bytes(std::span{data, size})));
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
