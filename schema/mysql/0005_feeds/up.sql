CREATE TABLE IF NOT EXISTS impex_feed (
    name varchar(760) PRIMARY KEY,
    state longtext NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_feed_file (
    feed varchar(760) NOT NULL,
    step bigint NOT NULL,
    name bigint NOT NULL,
    content bigint NOT NULL,
    version longtext,
    PRIMARY KEY (feed, step, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
