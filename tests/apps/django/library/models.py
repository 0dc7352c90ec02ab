from django.db import models


class Author(models.Model):
    name = models.CharField(max_length=100)

    def __str__(self):
        return self.name


class Topic(models.Model):
    name = models.CharField(max_length=100)

    def __str__(self):
        return self.name


class Book(models.Model):
    BINDINGS = {"hard": "Hardback", "paper": "Paperback", "spiral": "Spiral"}

    title = models.CharField(max_length=100)
    notes = models.TextField(blank=True, help_text="Only the staff can read these.")
    binding = models.CharField(max_length=10, choices=BINDINGS)
    author = models.ForeignKey(Author, on_delete=models.CASCADE)
    topics = models.ManyToManyField(Topic, blank=True)
    published = models.DateField()
    in_print = models.BooleanField(default=False)
    cover = models.FileField(blank=True)

    def __str__(self):
        return self.title
