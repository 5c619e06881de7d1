#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace kv {

/// Splits a Redis client's input into commands: arrays of bulk strings, or inline lines.
class resp_parser {
 public:
  static constexpr std::size_t max_command_bytes = std::size_t{64} << 20U;
  static constexpr std::size_t max_line_bytes = std::size_t{64} << 10U;
  static constexpr std::int64_t max_words = std::int64_t{1} << 20U;

  /// The size of the input buffer, unless a command needs more.
  static constexpr std::size_t usual_capacity = std::size_t{16} << 10U;

  /// After `many_words`, call `make_room_for_words` and then `next` again.
  enum class status : std::uint8_t { command, incomplete, many_words, malformed };

  resp_parser() { words_.reserve(usual_words); }

  /// The bytes that the parser has allocated.
  [[nodiscard]] std::size_t footprint() const noexcept {
    return capacity_ + (words_.capacity() * sizeof(std::string_view));
  }
  /// The bytes of input that have not yet been returned as commands.
  [[nodiscard]] std::size_t unparsed_bytes() const noexcept { return end_ - start_; }

  /// The size of the larger buffer that `room` would allocate, or 0.
  [[nodiscard]] std::size_t bytes_for_room() const noexcept;
  /// Returns space for more input. This call invalidates all words returned so far.
  std::span<std::byte> room();
  void commit(std::size_t count) noexcept { end_ += count; }

  [[nodiscard]] std::size_t bytes_for_words() const noexcept {
    return word_count_ * sizeof(std::string_view);
  }
  void make_room_for_words() { words_.reserve(word_count_); }

  status next();
  /// The words of the command that `next` found. A blank line has none.
  [[nodiscard]] std::span<const std::string_view> words() const noexcept { return words_; }
  /// Redis's error text for the malformed input. No more input can be parsed after an error.
  [[nodiscard]] std::string_view fault() const noexcept { return fault_; }

 private:
  static constexpr std::size_t usual_words = 64;

  status read_bulk_strings();
  status read_inline();
  /// Reads a line such as "$5", and moves past it.
  status read_count(char prefix, std::int64_t& count, std::string_view fault);
  status malformed(std::string_view fault) noexcept;

  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch every page at once.
  using buffer = char[];

  std::unique_ptr<buffer> input_;
  std::size_t capacity_ = 0;
  std::size_t start_ = 0;  ///< The start of the current command.
  std::size_t position_ = 0;
  std::size_t end_ = 0;
  std::int64_t words_missing_ = 0;
  std::size_t word_count_ = 0;
  std::size_t known_length_ = 0;  ///< The command's length, through the current word.
  std::vector<std::string_view> words_;
  std::string_view fault_;
};

}  // namespace kv
