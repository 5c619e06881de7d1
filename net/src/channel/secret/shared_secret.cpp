#include <adverb/net/shared_secret.hpp>
#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/file_descriptor.hpp>

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include <cerrno>

namespace adverb {

result<shared_secret> shared_secret::from_text(std::string_view secret) noexcept {
  constexpr literal operation = "make a secret";
  if (secret.empty()) return error{errc::invalid_argument, operation}.with_cause("it is empty");
  if (secret.size() > max_bytes) {
    return error{errc::too_large, operation}.with_cause("the limit is {} bytes", max_bytes);
  }
  detail::expects(::sodium_init() >= 0, "libsodium must start");
  shared_secret made;
  ::crypto_hash_sha256(made.key_.data(), reinterpret_cast<const unsigned char*>(secret.data()),
                       secret.size());
  return made;
}

result<shared_secret> shared_secret::from_file(const std::string& path) noexcept {
  const auto with_context = [&path](const error& failure) {
    return failure.with_operation("read the secret in").with_peer(path);
  };
  const file_descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) return with_context(error::from_errno(errno, ""));

  // Room for a line break of two bytes, and for one more to show that it is too long.
  std::array<char, max_bytes + 3> buffer{};
  std::size_t size = 0;
  for (ssize_t count = 1; count != 0 && size < buffer.size();) {
    count = ::read(file.get(), buffer.data() + size, buffer.size() - size);
    if (count < 0 && errno != EINTR) return with_context(error::from_errno(errno, ""));
    if (count > 0) size += static_cast<std::size_t>(count);
  }
  std::string_view text{buffer.data(), size};
  if (text.ends_with('\n')) text.remove_suffix(text.ends_with("\r\n") ? 2 : 1);
  result<shared_secret> made = from_text(text);
  ::sodium_memzero(buffer.data(), size);
  if (!made) return with_context(made.error());
  return made;
}

bool shared_secret::operator==(const shared_secret& other) const noexcept {
  return ::sodium_memcmp(key_.data(), other.key_.data(), key_.size()) == 0;
}

}  // namespace adverb
