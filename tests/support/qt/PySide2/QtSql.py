"""As much of Qt's SQL module as perf's export-to-sqlite.py uses, so that it runs without Qt."""

import sqlite3


class QSqlDatabase:
    @staticmethod
    def addDatabase(_driver):
        return QSqlDatabase()

    def setDatabaseName(self, name):
        self.name = name

    def open(self):
        self.connection = sqlite3.connect(self.name, isolation_level=None)


class QSqlQuery:
    def __init__(self, database):
        self.connection = database.connection
        self.values = []

    def prepare(self, statement):
        self.statement = statement

    def addBindValue(self, value):
        self.values.append(value)

    def exec_(self, statement=None):
        self.rows = self.connection.execute(statement or self.statement, self.values).fetchall()
        self.values = []
        return True

    def next(self):
        return self.rows and self.rows.pop()
