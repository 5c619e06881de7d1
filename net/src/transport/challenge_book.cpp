#include "challenge_book.hpp"

#include <adverb/runtime/detail/expects.hpp>

#include <unistd.h>

#include <algorithm>

namespace adverb::detail {
namespace {

bool has_challenge_magic(std::span<const std::byte> private_data) noexcept {
  const auto magic = std::as_bytes(std::span{challenge_book::magic});
  return private_data.size() >= magic.size() &&
         std::ranges::equal(private_data.first(magic.size()), magic);
}

}  // namespace

bool challenge_book::is_asked_for(std::span<const std::byte> private_data) noexcept {
  const auto is_padding = [](std::byte each) { return each == std::byte{}; };
  return has_challenge_magic(private_data) &&
         std::ranges::all_of(private_data.subspan(magic.size()), is_padding);
}

std::optional<challenge_book::challenge> challenge_book::read_notice(
    std::span<const std::byte> private_data) noexcept {
  if (private_data.size() < sizeof(notice) || !has_challenge_magic(private_data)) {
    return std::nullopt;
  }
  challenge found{};
  std::ranges::copy(private_data.subspan(magic.size(), found.size()), found.begin());
  return found;
}

challenge_book::notice challenge_book::issue() {
  challenge fresh{};
  expects(::getentropy(fresh.data(), fresh.size()) == 0, "the kernel must supply random numbers");
  notice wire{};
  std::ranges::copy(fresh, std::ranges::copy(std::as_bytes(std::span{magic}), wire.begin()).out);

  const std::scoped_lock held{mutex_};
  // Of two with the same id, an answer could not say which it is for.
  std::erase_if(open_, [&fresh](const entry& each) {
    return std::equal(fresh.begin(), fresh.begin() + id_size, each.bytes.begin());
  });
  if (open_.size() == capacity) open_.erase(open_.begin());
  open_.push_back({fresh, now() + lifetime});
  return wire;
}

std::optional<challenge_book::challenge> challenge_book::redeem(
    std::span<const std::byte, id_size> id) noexcept {
  const std::scoped_lock held{mutex_};
  const auto found = std::ranges::find_if(open_, [id](const entry& each) {
    return std::equal(id.begin(), id.end(), each.bytes.begin());
  });
  if (found == open_.end()) return std::nullopt;
  const entry taken = *found;
  open_.erase(found);
  if (taken.expiry < now()) return std::nullopt;
  return taken.bytes;
}

}  // namespace adverb::detail
