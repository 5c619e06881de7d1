#include "kv/resp_parser.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "kv/layout.hpp"

namespace kv {
namespace {

bool is_space(char letter) noexcept { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

/// Removes and decodes the escape sequence that follows a backslash within double quotes.
char take_escape(std::string_view& rest) noexcept {
  unsigned char code = 0;
  if (rest.size() >= 3 && rest[0] == 'x' &&
      std::from_chars(&rest[1], &rest[1] + 2, code, 16).ptr == &rest[1] + 2) {
    rest.remove_prefix(3);
    return static_cast<char>(code);
  }
  const char letter = rest.front();
  rest.remove_prefix(1);
  const std::size_t known = std::string_view{"nrtba"}.find(letter);
  return known == std::string_view::npos ? letter : "\n\r\t\b\a"[known];
}

/// Removes a word from `rest`, and writes it unquoted to `out`, which may overlap the word.
std::optional<std::string_view> take_word(std::string_view& rest, char* const out) noexcept {
  char* end = out;
  char quote = 0;
  while (!rest.empty() && (quote != 0 || !is_space(rest.front()))) {
    const char letter = rest.front();
    rest.remove_prefix(1);
    if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote != 0 && letter == quote) {
      if (!rest.empty() && !is_space(rest.front())) return std::nullopt;
      quote = 0;
    } else if (letter == '\\' && !rest.empty() &&
               (quote == '"' || (quote == '\'' && rest.front() == quote))) {
      *end++ = take_escape(rest);
    } else {
      *end++ = letter;
    }
  }
  if (quote != 0) return std::nullopt;
  return std::string_view{out, end};
}

}  // namespace

std::size_t resp_parser::bytes_for_room() const noexcept {
  if (unparsed_bytes() < capacity_) return 0;
  if (capacity_ == 0) return usual_capacity;
  // The buffer grows to fit a SET in one step. Beyond that size it grows only as data arrives.
  constexpr std::size_t slack = 4096;
  const std::size_t announced =
      std::min<std::size_t>(known_length_, max_value_bytes + usual_capacity);
  return std::clamp(std::max(2 * capacity_, announced + slack), max_line_bytes,
                    max_command_bytes + slack);
}

std::span<std::byte> resp_parser::room() {
  const std::size_t kept = unparsed_bytes();
  const std::size_t wanted =
      kept < usual_capacity ? usual_capacity : std::max(capacity_, bytes_for_room());
  if (wanted != capacity_) {
    auto moved = std::make_unique_for_overwrite<buffer>(wanted);
    std::copy_n(input_.get() + start_, kept, moved.get());
    input_ = std::move(moved);
    capacity_ = wanted;
  } else if (start_ > 0) {
    std::copy(input_.get() + start_, input_.get() + end_, input_.get());
  }
  position_ -= std::exchange(start_, 0);
  end_ = kept;
  if (words_.capacity() > usual_words) {
    words_ = std::vector<std::string_view>{};
    words_.reserve(usual_words);
  }
  return std::as_writable_bytes(std::span{input_.get() + end_, capacity_ - end_});
}

resp_parser::status resp_parser::next() {
  words_.clear();
  if (position_ == end_) return status::incomplete;
  if (position_ == start_) {
    known_length_ = 0;
    if (input_[start_] != '*') return read_inline();
    const status counted = read_count('*', words_missing_, "invalid multibulk length");
    if (counted != status::command) return counted;
    if (words_missing_ > max_words) return malformed("invalid multibulk length");
    word_count_ = static_cast<std::size_t>(std::max<std::int64_t>(words_missing_, 0));
  }
  return read_bulk_strings();
}

resp_parser::status resp_parser::read_bulk_strings() {
  for (; words_missing_ > 0; --words_missing_) {
    const std::size_t before = position_;
    std::int64_t count = 0;
    const status counted = read_count('$', count, "invalid bulk length");
    if (counted != status::command) return counted;
    const auto length = static_cast<std::size_t>(count);
    known_length_ = position_ - start_ + length;
    if (count < 0 || known_length_ > max_command_bytes) return malformed("invalid bulk length");
    if (end_ - position_ < length + 2) {
      position_ = before;
      return status::incomplete;
    }
    if (words_.size() < words_.capacity()) words_.emplace_back(&input_[position_], length);
    position_ += length + 2;
  }
  if (words_.size() < word_count_) {
    // Parse the command again: the buffer may have moved between its pieces, or `words_` was full.
    position_ = start_;
    return word_count_ > words_.capacity() ? status::many_words : next();
  }
  start_ = position_;
  return status::command;
}

resp_parser::status resp_parser::read_count(char prefix, std::int64_t& count,
                                            std::string_view fault) {
  constexpr std::size_t longest_line = 24;
  const std::string_view line{input_.get() + position_, std::min(end_ - position_, longest_line)};
  if (line.empty()) return status::incomplete;
  if (line.front() != prefix) return malformed("expected '$'");
  const auto [end, problem] = std::from_chars(line.data() + 1, line.data() + line.size(), count);
  const std::string_view after{end, line.data() + line.size()};
  if (problem == std::errc{} && after.starts_with("\r\n")) {
    position_ += line.size() - after.size() + 2;
    return status::command;
  }
  const bool may_go_on = line.size() < longest_line && line.find('\n') == std::string_view::npos;
  return may_go_on ? status::incomplete : malformed(fault);
}

resp_parser::status resp_parser::read_inline() {
  std::string_view rest{&input_[start_], std::min(end_ - start_, max_line_bytes)};
  const std::size_t length = rest.find('\n');
  if (length == std::string_view::npos) {
    return rest.size() < max_line_bytes ? status::incomplete : malformed("too big inline request");
  }
  rest = rest.substr(0, length);
  word_count_ = 1 + static_cast<std::size_t>(std::ranges::count_if(rest, is_space));
  if (word_count_ > words_.capacity()) return status::many_words;
  while (!rest.empty()) {
    if (is_space(rest.front())) {
      rest.remove_prefix(1);
    } else if (const auto word = take_word(rest, &input_[start_ + length - rest.size()])) {
      words_.push_back(*word);
    } else {
      return malformed("unbalanced quotes in request");
    }
  }
  start_ = position_ = start_ + length + 1;
  return status::command;
}

resp_parser::status resp_parser::malformed(std::string_view fault) noexcept {
  fault_ = fault;
  return status::malformed;
}

}  // namespace kv
