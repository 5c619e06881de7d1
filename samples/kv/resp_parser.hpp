#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace kv {

/// Cuts what a Redis client sends into commands: arrays of bulk strings, or inline lines.
class resp_parser {
 public:
  static constexpr std::size_t max_command_bytes = std::size_t{64} << 20U;
  static constexpr std::size_t max_line_bytes = std::size_t{64} << 10U;
  static constexpr std::int64_t max_words = std::int64_t{1} << 20U;

  enum class status : std::uint8_t { command, incomplete, malformed };

  /// Where to put more input. This call ends the life of all words.
  std::span<std::byte> room();
  void commit(std::size_t count) noexcept { end_ += count; }

  status next();
  /// Of the command that `next` found. A blank line has none.
  [[nodiscard]] std::span<const std::string_view> words() const noexcept { return words_; }
  /// What is malformed, in Redis's words. Nothing more can be parsed then.
  [[nodiscard]] std::string_view fault() const noexcept { return fault_; }

 private:
  status read_bulk_strings();
  status read_inline();
  /// Reads a line such as "$5", and moves past it.
  status read_count(char prefix, std::int64_t& count, std::string_view fault);
  status malformed(std::string_view fault) noexcept;

  std::vector<char> input_;
  std::size_t start_ = 0;  ///< Of the command that is being read.
  std::size_t position_ = 0;
  std::size_t end_ = 0;
  std::int64_t words_missing_ = 0;
  /// Offsets from the command's start, and lengths, since the input may move before it is whole.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pieces_;
  std::vector<std::string_view> words_;
  std::string_view fault_;
};

}  // namespace kv
