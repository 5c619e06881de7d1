#pragma once

#include <adverb/runtime/result.hpp>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace adverb {

namespace detail {
class secret_proof;
}

/// The secret with which the two ends of a channel authenticate each other: see
/// `channel_options::secret`. The object holds a hash of the secret. Anyone who can read the hash
/// can authenticate with it, so protect it like the secret. Copies may be used on any thread.
class shared_secret {
 public:
  static constexpr std::size_t max_bytes = 4096;

  /// The secret may consist of any bytes.
  /// Errors: invalid_argument, if it is empty; too_large, if it is longer than `max_bytes`.
  static result<shared_secret> from_text(std::string_view secret) noexcept;
  /// Uses the file's contents, without a trailing line break, as the secret. Blocks while it reads.
  /// Errors: those of `from_text`, and those of opening and reading the file.
  static result<shared_secret> from_file(const std::string& path) noexcept;

  /// Compares in constant time.
  [[nodiscard]] bool operator==(const shared_secret& other) const noexcept;

 private:
  friend detail::secret_proof;

  shared_secret() = default;

  std::array<unsigned char, 32> key_{};
};

}  // namespace adverb
