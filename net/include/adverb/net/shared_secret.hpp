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

/// What both ends of a channel must have, for `channel_options::secret`. It holds a hash of the
/// secret, which is as good as the secret to whoever reads it. Copies may go to any thread.
class shared_secret {
 public:
  static constexpr std::size_t max_bytes = 4096;

  /// Any bytes will do. Errors: invalid_argument, if there are none; too_large.
  static result<shared_secret> from_text(std::string_view secret) noexcept;
  /// The file's contents, without the line break at their end. It blocks while it reads.
  /// Errors: those of `from_text`, and of opening and reading the file.
  static result<shared_secret> from_file(const std::string& path) noexcept;

  /// Takes the same time whatever the two are.
  [[nodiscard]] bool operator==(const shared_secret& other) const noexcept;

 private:
  friend detail::secret_proof;

  shared_secret() = default;

  std::array<unsigned char, 32> key_{};
};

}  // namespace adverb
