CREATE TABLE IF NOT EXISTS impex_writer (
    table_name varchar(130) NOT NULL,
    unit varchar(630) NOT NULL,
    PRIMARY KEY (table_name, unit)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_share (
    table_name varchar(130) PRIMARY KEY
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
