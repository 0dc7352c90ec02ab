"""Prints as JSON what the library in the current folder holds, without the help of Django."""

import json
import sqlite3
from pathlib import Path

database = sqlite3.connect("library.db")
database.row_factory = sqlite3.Row
BOOKS = """
    SELECT book.id, title, notes, binding, author.name AS author, published, in_print, cover
    FROM library_book book JOIN library_author author ON author.id = author_id"""
TOPICS = """
    SELECT name FROM library_book_topics JOIN library_topic topic ON topic.id = topic_id
    WHERE book_id = ? ORDER BY name"""

books = []
for row in database.execute(BOOKS + " ORDER BY title"):
    book = dict(row)
    book["topics"] = [name for (name,) in database.execute(TOPICS, [book.pop("id")])]
    book["in_print"] = bool(book["in_print"])
    book["cover"] = {book["cover"]: Path("media", book["cover"]).read_text()} if book["cover"] else None
    books.append(book)
signed_in = [name for (name,) in database.execute("SELECT username FROM auth_user WHERE last_login IS NOT NULL")]
print(json.dumps({"signedIn": signed_in, "books": books}))
