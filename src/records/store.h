// Opens a record store's file, and owns its schema.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

namespace SQLite {
class Database;
}

namespace veritune {

inline constexpr std::string_view store_magic = "SQLite format 3";
inline constexpr int64_t store_version = 2;

using Database = std::shared_ptr<SQLite::Database>;

/// $XDG_CACHE_HOME/veritune/records.db, or the same under ~/.cache.
std::filesystem::path default_store_path();

/// Beside a store, and named after it: "records-plans" for "records.db" and "plans".
std::filesystem::path folder_beside(const std::optional<std::filesystem::path>& store,
                                    std::string_view purpose);

/// Creates or migrates the store. Trouble with a store that the user named is an InputError;
/// with the default one, or one that can only be read, it is a warning and a store in memory.
Database open_store(const std::optional<std::filesystem::path>& path);

/// With what `content` holds, unless that is damaged.
Database open_memory_store(const Database& content = nullptr);

/// Changes nothing, so it may be of any version up to the present one.
Database open_existing_store(const std::filesystem::path& path);

}  // namespace veritune
