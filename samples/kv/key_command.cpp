#include "kv/key_command.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "common/command_line.hpp"
#include "kv/client.hpp"
#include "kv/limits.hpp"
#include "kv/valkey_client.hpp"

namespace kv {
namespace {

using adverb::task;

/// Reads no more than `limit` bytes.
std::string read_text(std::FILE* from, std::size_t limit, const std::string& what) {
  std::string text(limit, '\0');
  if (from != nullptr) text.resize(std::fread(text.data(), 1, limit, from));
  if (from == nullptr || std::ferror(from) != 0) {
    throw std::system_error{errno, std::generic_category(), "read " + what};
  }
  return text;
}

/// As `shared_secret::from_file` reads it. That keeps only a hash, and AUTH needs the text.
std::string read_password(const std::string& path) try {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(path.c_str(), "re"),
                                                             &std::fclose};
  std::string text =
      read_text(file.get(), adverb::shared_secret::max_bytes + 3, "the secret in " + path);
  if (text.ends_with('\n')) text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  adverb::shared_secret::from_text(text).value();
  return text;
} catch (const std::runtime_error& failure) {
  sample::refuse_argument("--secret-file", failure.what());
}

task<std::optional<std::string>> ask_valkey(std::string address,
                                            const std::optional<std::string>& secret_file,
                                            const std::vector<std::string>& command) {
  valkey_call_options options;
  if (secret_file) options.password = read_password(*secret_file);
  auto call = call_valkey(address.replace(0, valkey_scheme.size(), "rdma://"), command, options);
  co_return (co_await call).value();
}

task<client> connect_to_store(std::string address, const std::optional<std::string>& secret_file) {
  adverb::channel_options options;
  if (secret_file) {
    const auto secret = adverb::shared_secret::from_file(*secret_file);
    if (!secret) sample::refuse_argument("--secret-file", secret.error().message());
    options.secret = *secret;
  }
  co_return (co_await client::connect(address, options)).value();
}

}  // namespace

task<void> key_command::get(std::string address) const {
  std::optional<std::string> stored;
  if (address.starts_with(valkey_scheme)) {
    check_limits(*key).value();
    const std::vector<std::string> command{"GET", *key};
    stored = co_await ask_valkey(address, secret_file, command);
  } else {
    client store = co_await connect_to_store(address, secret_file);
    const bool found = (co_await store.get(*key, stored.emplace())).value();
    if (!found) stored.reset();
  }
  if (!stored) throw std::runtime_error{fmt::format("there is no key {:?}", *key)};
  fmt::print("{}\n", *stored);
}

task<void> key_command::set(std::string address) const {
  // One byte more than fits, so that a longer input is refused.
  const std::string bytes =
      value ? *value : read_text(stdin, max_value_bytes + 1, "standard input");
  if (address.starts_with(valkey_scheme)) {
    check_limits(*key, bytes).value();
    const std::vector<std::string> command{"SET", *key, bytes};
    co_await ask_valkey(address, secret_file, command);
  } else {
    client store = co_await connect_to_store(address, secret_file);
    (co_await store.set(*key, bytes)).value();
  }
}

task<void> key_command::del(std::string address) const {
  bool found = false;
  if (address.starts_with(valkey_scheme)) {
    check_limits(*key).value();
    const std::vector<std::string> command{"DEL", *key};
    const std::optional<std::string> count = co_await ask_valkey(address, secret_file, command);
    found = count == "1";
  } else {
    client store = co_await connect_to_store(address, secret_file);
    found = (co_await store.del(*key)).value();
  }
  fmt::print("{}\n", found ? "deleted" : "there was no such key");
}

}  // namespace kv
