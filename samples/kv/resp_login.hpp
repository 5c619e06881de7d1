#pragma once

#include <adverb/adverb.hpp>

#include <optional>
#include <span>
#include <string_view>

namespace kv {

/// Whether a Redis client has given the store's secret, and the replies that concern that.
class resp_login {
 public:
  /// `secret` must outlive it. Without one, every client is logged in.
  explicit resp_login(const std::optional<adverb::shared_secret>& secret) noexcept
      : secret_(secret), is_logged_in_(!secret) {}

  [[nodiscard]] bool is_logged_in() const noexcept { return is_logged_in_; }
  /// Whether it has ever given a wrong secret.
  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }

  /// Takes `AUTH [default] PASSWORD`, and gives its reply.
  std::string_view authenticate(std::span<const std::string_view> arguments);

  /// Counts a command of a client that is not logged in, and says whether it is the last that it
  /// may send. Their replies would otherwise take memory that the others need.
  [[nodiscard]] bool count_command() noexcept { return ++commands_ >= most_commands; }

  static constexpr std::string_view refusal = "-NOAUTH Authentication required.\r\n";

 private:
  static constexpr int most_commands = 64;

  const std::optional<adverb::shared_secret>& secret_;
  bool is_logged_in_;
  bool has_failed_ = false;
  int commands_ = 0;
};

}  // namespace kv
