#pragma once

#include <adverb/adverb.hpp>

#include <optional>
#include <span>
#include <string_view>

namespace kv {

/// Whether a Redis client has given the store's secret, and the replies that concern that.
class resp_login {
 public:
  /// Both must outlive it. Without a secret, every client is logged in.
  resp_login(const std::optional<adverb::shared_secret>& secret,
             const adverb::stream_socket& client) noexcept
      : secret_(secret), client_(client), is_logged_in_(!secret) {}

  [[nodiscard]] bool is_logged_in() const noexcept { return is_logged_in_; }

  /// Takes `AUTH [default] PASSWORD`, and gives its reply.
  std::string_view authenticate(std::span<const std::string_view> arguments);

  /// Counts a command of a client that is not logged in, and says whether it is the last that it
  /// may send. Their replies would otherwise take memory that the others need.
  [[nodiscard]] bool count_command() noexcept { return ++commands_ >= most_commands; }

  static constexpr std::string_view refusal = "-NOAUTH Authentication required.\r\n";

 private:
  static constexpr int most_commands = 64;

  const std::optional<adverb::shared_secret>& secret_;
  const adverb::stream_socket& client_;
  bool is_logged_in_;
  bool has_failed_ = false;
  int commands_ = 0;
};

}  // namespace kv
