#pragma once

#include <adverb/adverb.hpp>

#include <optional>
#include <span>
#include <string_view>

namespace kv {

/// Tracks whether a Redis client has sent the store's secret, and produces the replies to AUTH.
class resp_login {
 public:
  /// `secret` must outlive this object. If `secret` is empty, every client is logged in.
  explicit resp_login(const std::optional<adverb::shared_secret>& secret) noexcept
      : secret_(secret), is_logged_in_(!secret) {}

  [[nodiscard]] bool is_logged_in() const noexcept { return is_logged_in_; }
  /// Whether the client has ever sent a wrong secret.
  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }

  /// Handles `AUTH [default] PASSWORD`, and returns the reply.
  std::string_view authenticate(std::span<const std::string_view> arguments);

  /// Counts a command from a client that is not logged in, and returns whether the client has
  /// reached its limit. Without a limit, the replies would use memory that other clients need.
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
