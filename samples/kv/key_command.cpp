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

using adverb::result;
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

/// Reads the file by the rules of `shared_secret::from_file`. A `shared_secret` keeps only a hash,
/// but AUTH needs the text.
std::string read_password(const std::string& path) try {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(path.c_str(), "re"),
                                                             &std::fclose};
  std::string text =
      read_text(file.get(), adverb::shared_secret::max_bytes + 3, "the secret in " + path);
  if (text.ends_with('\n')) text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  const auto secret = adverb::shared_secret::from_text(text);
  if (!secret) throw adverb::exception{secret.error()};
  return text;
} catch (const std::runtime_error& failure) {
  sample::refuse_argument("--secret-file", failure.what());
}

valkey_call_options valkey_options(const std::optional<std::string>& secret_file) {
  valkey_call_options options;
  if (secret_file) options.password = read_password(*secret_file);
  return options;
}

adverb::channel_options store_options(const std::optional<std::string>& secret_file) {
  adverb::channel_options options;
  if (secret_file) {
    const auto secret = adverb::shared_secret::from_file(*secret_file);
    if (!secret) sample::refuse_argument("--secret-file", secret.error().message());
    options.secret = *secret;
  }
  return options;
}

std::string value_or_standard_input(const std::optional<std::string>& value) {
  // Reads one byte more than the limit, so that a longer input fails with too_large.
  return value ? *value : read_text(stdin, max_value_bytes + 1, "standard input");
}

task<result<std::optional<std::string>>> ask_valkey(const std::string& address,
                                                    const std::vector<std::string>& command,
                                                    const valkey_call_options& options) {
  return call_valkey("rdma://" + address.substr(valkey_scheme.size()), command, options);
}

}  // namespace

task<result<void>> key_command::get(std::string address) const {
  std::optional<std::string> stored;
  if (address.starts_with(valkey_scheme)) {
    ADVERB_CO_TRY(check_limits(*key));
    const valkey_call_options options = valkey_options(secret_file);
    const std::vector<std::string> command{"GET", *key};
    ADVERB_CO_TRY(stored, co_await ask_valkey(address, command, options));
  } else {
    const adverb::channel_options options = store_options(secret_file);
    ADVERB_CO_TRY(client store, co_await client::connect(address, options));
    ADVERB_CO_TRY(const bool found, co_await store.get(*key, stored.emplace()));
    if (!found) stored.reset();
  }
  if (!stored) throw std::runtime_error{fmt::format("there is no key {:?}", *key)};
  fmt::print("{}\n", *stored);
  co_return {};
}

// The secret file is read first, so that a bad one is reported without waiting for standard input.
task<result<void>> key_command::set(std::string address) const {
  if (address.starts_with(valkey_scheme)) {
    const valkey_call_options options = valkey_options(secret_file);
    const std::string bytes = value_or_standard_input(value);
    ADVERB_CO_TRY(check_limits(*key, bytes));
    const std::vector<std::string> command{"SET", *key, bytes};
    ADVERB_CO_TRY(co_await ask_valkey(address, command, options));
  } else {
    const adverb::channel_options options = store_options(secret_file);
    const std::string bytes = value_or_standard_input(value);
    ADVERB_CO_TRY(client store, co_await client::connect(address, options));
    ADVERB_CO_TRY(co_await store.set(*key, bytes));
  }
  co_return {};
}

task<result<void>> key_command::del(std::string address) const {
  bool found = false;
  if (address.starts_with(valkey_scheme)) {
    ADVERB_CO_TRY(check_limits(*key));
    const valkey_call_options options = valkey_options(secret_file);
    const std::vector<std::string> command{"DEL", *key};
    ADVERB_CO_TRY(const auto count, co_await ask_valkey(address, command, options));
    found = count == "1";
  } else {
    const adverb::channel_options options = store_options(secret_file);
    ADVERB_CO_TRY(client store, co_await client::connect(address, options));
    ADVERB_CO_TRY(found, co_await store.del(*key));
  }
  fmt::print("{}\n", found ? "deleted" : "there was no such key");
  co_return {};
}

}  // namespace kv
