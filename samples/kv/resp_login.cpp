#include "kv/resp_login.hpp"

namespace kv {

std::string_view resp_login::authenticate(std::span<const std::string_view> arguments) {
  if (arguments.empty()) return "-ERR wrong number of arguments for 'auth' command\r\n";
  if (arguments.size() > 2) return "-ERR syntax error\r\n";
  if (!secret_) return "-ERR AUTH called without any password configured\r\n";

  const auto given = adverb::shared_secret::from_text(arguments.back());
  if (given && *given == *secret_ && (arguments.size() == 1 || arguments[0] == "default")) {
    is_logged_in_ = true;
    return "+OK\r\n";
  }
  has_failed_ = true;
  return "-WRONGPASS invalid username-password pair or user is disabled.\r\n";
}

}  // namespace kv
