CREATE TABLE IF NOT EXISTS impex_matching (
    id bigint PRIMARY KEY,
    pipeline text NOT NULL,
    unit text NOT NULL,
    kept varchar(40) NOT NULL,
    details longtext NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
